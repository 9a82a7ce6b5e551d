#include "kernels/elementwise.hpp"

#include <array>
#include <atomic>
#include <utility>

#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/simd/instruction_set.hpp"
#include "kernels/cpu/strided.hpp"
#include "kernels/element_functions.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

// The element functions once more, compiled for this instruction set so that they can take packs.
namespace simd {
using fn::is_nan;
using fn::pow;
using fn::truncated_remainder;
using fn::where;
#include "kernels/element_functions.inl"
}  // namespace simd

template <class F, class T>
constexpr bool takes_packs = std::is_floating_point_v<T> && !F::is_predicate;

template <class F, class T, std::size_t... I>
void map_line(const LineBlock* inputs, void* out, Index count) {
  const std::array in{static_cast<const T*>(inputs[I].data)...};
  auto* result = static_cast<typename F::template Result<T>*>(out);
  if constexpr (takes_packs<F, T>) {
    const std::array masks{inputs[I].mask...};
    // Padding repeats an element, so that pow still sees one exponent.
    constexpr Index lanes = Wide<T>::lanes;
    // A long line starts with a short pack, so that no later store straddles two cache lines.
    const Index past =
        count < 8 * lanes ? 0 : static_cast<Index>(reinterpret_cast<std::uintptr_t>(out) / sizeof(T) % lanes);
    for (Index i = 0, part = past == 0 ? 0 : lanes - past; i < count; part = count - i) {
      if (part > 0)
        F::apply(Wide<T>::load_part(in[I] + (i & masks[I]), part, in[I][i & masks[I]])...).store_part(result + i, part);
      i += part;
      for (std::array from{(in[I] + (i & masks[I]))...}; i + lanes <= count;
           i += lanes, ((from[I] += lanes & masks[I]), ...))
        F::apply(Wide<T>::load(from[I])...).store(result + i);
    }
  } else {
#pragma omp simd
    for (Index i = 0; i < count; ++i) result[i] = F::apply(in[I][i]...);
  }
}

template <class F, class T, std::size_t... I>
constexpr Line line_of(std::index_sequence<I...> /*inputs*/) {
  return map_line<F, T, I...>;
}

template <class T>
void where_line(const LineBlock* inputs, void* out, Index count) {
  const auto* condition = static_cast<const std::uint8_t*>(inputs[0].data);
  const auto *chosen = static_cast<const T*>(inputs[1].data), *otherwise = static_cast<const T*>(inputs[2].data);
#pragma omp simd
  for (Index i = 0; i < count; ++i) static_cast<T*>(out)[i] = fn::where(condition[i] != 0, chosen[i], otherwise[i]);
}

const LineKernel* find_kernel(FunctionId function, DType dtype) {
  const LineKernel* found = nullptr;
  simd::Functions::visit(function, [&]<class F>() {
    visit_domain<F>(dtype, [&]<class T>() {
      static constexpr LineKernel kernel{line_of<F, T>(std::make_index_sequence<F::arity>()), sizeof(T),
                                         sizeof(typename F::template Result<T>), takes_packs<F, T>};
      found = &kernel;
    });
  });
  return found;
}

Line find_where(int element_size) {
  return visit_size(element_size, []<class T>() -> Line { return where_line<T>; });
}

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {
namespace {

// The float32 line, on stretches that are widened and rounded within the L1 cache.
void map_halves(FunctionId function, DType dtype, const Shape& shape, std::span<const Operand> operands, void* out) {
  constexpr Index stretch = 512, half_size = 2;
  const LineKernel& kernel = line_kernel(function, DType::float32);
  const Line widen = cast_kernel(dtype, DType::float32), narrow = cast_kernel(DType::float32, dtype);
  const bool is_predicate = kernel.out_size == 1;
  std::array<LineInput, max_arity> inputs = {};
  for (std::size_t i = 0; i < operands.size(); ++i) inputs[i] = {&operands[i], operands[i].data != nullptr ? 2 : 4};
  const auto line = [&](const LineBlock* given, void* results, Index count) {
    alignas(64) std::array<std::array<float, stretch>, max_arity + 1> floats;
    for (Index first = 0; first < count; first += stretch) {
      const Index length = std::min(stretch, count - first);
      std::array<LineBlock, max_arity> blocks = {};
      for (std::size_t i = 0; i < operands.size(); ++i) {
        blocks[i].data = static_cast<const std::byte*>(given[i].data) + first * inputs[i].element_size;
        if (operands[i].data == nullptr) continue;
        widen(&blocks[i], floats[i].data(), length);
        blocks[i].data = floats[i].data();
      }
      auto* const to = static_cast<std::byte*>(results);
      kernel.line(blocks.data(), is_predicate ? static_cast<void*>(to + first) : floats.back().data(), length);
      if (const LineBlock computed{floats.back().data()}; !is_predicate)
        narrow(&computed, to + first * half_size, length);
    }
  };
  run_lines(std::cref(line), shape, {inputs.data(), operands.size()}, out, is_predicate ? 1 : half_size);
}

class Elementwise final : public ElementwiseKernels {
 public:
  void map(FunctionId function, DType dtype, const Shape& shape, std::span<const Operand> operands,
           void* out) const override {
    if (is_half(dtype)) return map_halves(function, dtype, shape, operands, out);
    const LineKernel& kernel = line_kernel(function, dtype);
    std::array<LineInput, max_arity> inputs = {};
    for (std::size_t i = 0; i < operands.size(); ++i) inputs[i] = {&operands[i], kernel.in_size, kernel.takes_repeats};
    run_lines(kernel.line, shape, {inputs.data(), operands.size()}, out, kernel.out_size);
  }

  void where(int element_size, const Shape& shape, const Operand& condition, const Operand& chosen,
             const Operand& otherwise, void* out) const override {
    const std::array<LineInput, 3> inputs{{{&condition, 1}, {&chosen, element_size}, {&otherwise, element_size}}};
    run_lines(where_kernel(element_size), shape, inputs, out, element_size);
  }
};

}  // namespace

const LineKernel& line_kernel(FunctionId function, DType dtype) {
  // Finding a function by its id costs a small op a tenth of its time, so each is found once.
  constexpr std::size_t most_functions = 128, forms = 3, most_dtypes = 8;
  static std::array<std::array<std::array<std::atomic<const LineKernel*>, most_dtypes>, forms>, most_functions> kernels;
  auto& known = kernels.at(function.position).at(function.partial + 1).at(static_cast<std::size_t>(dtype));
  const LineKernel* kernel = known.load(std::memory_order_relaxed);
  if (kernel == nullptr) [[unlikely]]
    known.store(kernel = WEFT_WIDEST(find_kernel)(function, dtype), std::memory_order_relaxed);
  return *kernel;
}

Line where_kernel(int element_size) {
  static auto* const widest = WEFT_WIDEST(find_where);
  return widest(element_size);
}

const ElementwiseKernels* make_elementwise() { return new Elementwise; }

}  // namespace weft::kernels::cpu
#endif
