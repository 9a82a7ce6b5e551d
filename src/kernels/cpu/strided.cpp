#include "kernels/cpu/strided.hpp"

#include <cstddef>

#include "base/shapes.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/dispatch.hpp"
#include "kernels/elementwise.hpp"

namespace weft::kernels::cpu {
namespace {

constexpr Index block_length = 1024;  // so that the blocks of all inputs fit the L1 cache
constexpr Index element_work = 1;

// Hands out an input's elements as dense blocks.
class Feed {
 public:
  void open(const LineInput& input, const Shape& shape, Index longest_block) {
    operand_ = input.operand;
    element_size_ = input.element_size;
    if (operand_->data == nullptr) {
      visit_size(element_size_, [&]<class T>() { std::fill_n(buffer<T>(), longest_block, operand_->constant); });
    } else if (!operand_->dense) {
      loops_ = merge_axes<1>(shape, {operand_->strides});
    }
  }

  const void* block(Index begin, Index count) {
    if (operand_->data == nullptr) return buffer<void>();
    if (operand_->dense) return static_cast<const std::byte*>(operand_->data) + begin * element_size_;
    visit_size(element_size_, [&]<class T>() {
      T* to = buffer<T>();
      for_each_run(loops_, begin, begin + count, [&](const auto& offsets, Index length) {
        copy_run(to, 1, static_cast<const T*>(operand_->data) + offsets[0], loops_.strides[0][loops_.rank - 1], length);
        to += length;
      });
    });
    return buffer<void>();
  }

 private:
  template <class T>
  T* buffer() {
    return static_cast<T*>(static_cast<void*>(buffer_.data()));
  }

  alignas(64) std::array<std::uint64_t, block_length> buffer_;
  const Operand* operand_ = nullptr;
  int element_size_ = 0;
  Loops<1> loops_;
};

}  // namespace

void run_lines(Line line, const Shape& shape, std::span<const LineInput> inputs, void* out, int out_size) {
  const bool all_dense = std::all_of(inputs.begin(), inputs.end(), [](const LineInput& input) {
    return input.operand->data != nullptr && input.operand->dense;
  });
  parallel_for(size_of(shape), element_work, [&](Index begin, Index end) {
    std::array<const void*, max_arity> blocks = {};
    if (all_dense) {
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        blocks[i] = static_cast<const std::byte*>(inputs[i].operand->data) + begin * inputs[i].element_size;
      }
      return line(blocks.data(), static_cast<std::byte*>(out) + begin * out_size, end - begin);
    }
    std::array<Feed, max_arity> feeds;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      feeds[i].open(inputs[i], shape, std::min(end - begin, block_length));
    for (; begin < end; begin += block_length) {
      const Index count = std::min(end - begin, block_length);
      for (std::size_t i = 0; i < inputs.size(); ++i) blocks[i] = feeds[i].block(begin, count);
      line(blocks.data(), static_cast<std::byte*>(out) + begin * out_size, count);
    }
  });
}

}  // namespace weft::kernels::cpu
