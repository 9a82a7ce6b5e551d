#include "kernels/elementwise.hpp"

#include <array>
#include <utility>

#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/instruction_set.hpp"
#include "kernels/cpu/strided.hpp"
#include "kernels/element_functions.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/pack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

// The element functions once more, compiled for this instruction set so that they can take packs.
namespace simd {
using fn::is_nan;
using fn::pow;
using fn::where;
#include "kernels/element_functions.inl"
}  // namespace simd

template <class F, class T, std::size_t... I>
void map_line(const void* const* inputs, void* out, Index count) {
  const std::array in{static_cast<const T*>(inputs[I])...};
  auto* result = static_cast<typename F::template Result<T>*>(out);
  if constexpr (std::is_floating_point_v<T> && !F::is_predicate) {
    for (Index i = 0; i < count; i += Wide<T>::lanes) {
      F::apply(Wide<T>::load(in[I] + i, count - i)...).store(result + i, count - i);
    }
  } else {
#pragma omp simd
    for (Index i = 0; i < count; ++i) result[i] = F::apply(in[I][i]...);
  }
}

template <class F, class T, std::size_t... I>
Line line_of(std::index_sequence<I...> /*inputs*/) {
  return map_line<F, T, I...>;
}

template <class T>
void where_line(const void* const* inputs, void* out, Index count) {
  const auto* condition = static_cast<const std::uint8_t*>(inputs[0]);
  const auto *chosen = static_cast<const T*>(inputs[1]), *otherwise = static_cast<const T*>(inputs[2]);
#pragma omp simd
  for (Index i = 0; i < count; ++i) static_cast<T*>(out)[i] = fn::where(condition[i] != 0, chosen[i], otherwise[i]);
}

class Elementwise final : public ElementwiseKernels {
 public:
  void map(FunctionId function, DType dtype, const Shape& shape, std::span<const Operand> operands,
           void* out) const override {
    Line line = nullptr;
    int out_size = 0;
    simd::Functions::visit(function, [&]<class F>() {
      visit_domain<F>(dtype, [&]<class T>() {
        line = line_of<F, T>(std::make_index_sequence<F::arity>());
        out_size = sizeof(typename F::template Result<T>);
      });
    });
    std::array<LineInput, max_arity> inputs = {};
    for (std::size_t i = 0; i < operands.size(); ++i) inputs[i] = {&operands[i], element_size(dtype)};
    run_lines(line, shape, {inputs.data(), operands.size()}, out, out_size);
  }

  void where(int element_size, const Shape& shape, const Operand& condition, const Operand& chosen,
             const Operand& otherwise, void* out) const override {
    const std::array<LineInput, 3> inputs{{{&condition, 1}, {&chosen, element_size}, {&otherwise, element_size}}};
    run_lines(visit_size(element_size, []<class T>() -> Line { return where_line<T>; }), shape, inputs, out,
              element_size);
  }
};

const ElementwiseKernels* make() { return new Elementwise; }

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {

const ElementwiseKernels* make_elementwise() { return WEFT_WIDEST(make)(); }

}  // namespace weft::kernels::cpu
#endif
