#include "kernels/cpu/strided.hpp"

#include <cstdlib>
#include <optional>

#include "base/shapes.hpp"
#include "kernels/copies.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/parallel.hpp"
#include "kernels/elementwise.hpp"

namespace weft::kernels::cpu {
namespace {

constexpr Index block_length = 1024;  // so that the blocks of all inputs fit the L1 cache
constexpr Index long_row = 256;       // from this length, a row is not packed
constexpr Index element_work = 1, register_bytes = 64;

// Hands out an input's elements as dense blocks.
class Feed {
 public:
  void open(const LineInput& input, const Shape& shape, Index longest_block) {
    const Operand& operand = *input.operand;
    data_ = static_cast<const std::byte*>(operand.data);
    element_size_ = input.element_size;
    copies_ = longest_block;
    repeat_mask_ = input.may_repeat ? 0 : -1;
    if (operand.dense) return;
    if (data_ == nullptr) return repeat(&operand.constant);
    loops_ = merge_axes<1>(shape, {operand.strides});
    const Index size = size_of(shape), period = size / loops_.extents[0];
    const Index step = loops_.strides[0][loops_.rank - 1], width = loops_.extents[loops_.rank - 1];
    const bool has_long_rows = (step == 0 || step == 1) && width >= long_row;
    if (loops_.rank == 1 && step == 0) {
      repeat(data_);
    } else if (loops_.strides[0][0] == 0 && period <= (has_long_rows ? block_length / 2 : block_length)) {
      period_ = period;
      pack(0, std::min(longest_block + period - 1, size));
    } else if (has_long_rows) {
      row_ = width;
      repeats_ = step == 0;
    }
  }

  // Blocks come in order, and this is called before each.
  Index longest_block(Index begin) {
    if (row_ == 0) return block_length;
    if (begin >= row_end_) start_row(begin);
    return row_end_ - begin;
  }

  LineBlock block(Index begin, Index count) {
    if (repeats_) return {buffer_.data(), repeat_mask_};
    if (row_ > 0) return {row_data_ + (begin - row_end_ + row_) * element_size_};
    if (period_ > 0) return {buffer_.data() + begin % period_ * element_size_};
    if (loops_.rank == 0) return {data_ + begin * element_size_};
    pack(begin, count);
    return {buffer_.data()};
  }

 private:
  // Most rows are one step from the last, which spares them the divisions.
  void start_row(Index position) {
    const int above = loops_.rank - 2;
    if (rows_ahead_ > 0) {
      --rows_ahead_;
      row_end_ += row_;
      row_data_ += loops_.strides[0][above] * element_size_;
    } else {
      Index rest = position / row_, offset = 0;
      row_end_ = (rest + 1) * row_;
      if (above >= 0) rows_ahead_ = loops_.extents[above] - 1 - rest % loops_.extents[above];
      for (int axis = above; axis >= 0; rest /= loops_.extents[axis--])
        offset += rest % loops_.extents[axis] * loops_.strides[0][axis];
      row_data_ = data_ + offset * element_size_;
    }
    if (repeats_) repeat(row_data_);
  }

  void repeat(const void* element) {
    repeats_ = true;
    if (repeat_mask_ != 0) return copy_tile(element_size_, {buffer_.data(), 0, 1}, {element, 0, 0}, 1, copies_);
    visit_size(element_size_, [&]<class T>() {
      std::fill_n(reinterpret_cast<T*>(buffer_.data()), register_bytes / sizeof(T), *static_cast<const T*>(element));
    });
  }

  void pack(Index begin, Index count) {
    std::byte* to = buffer_.data();
    for_each_tile(loops_, begin, begin + count, [&](const auto& at, Index rows, Index columns) {
      copy_tile(element_size_, {to, columns, 1}, tile_at<const void>(data_, element_size_, at[0], loops_, 0), rows,
                columns);
      to += rows * columns * element_size_;
    });
  }

  alignas(64) std::array<std::byte, 2 * block_length * sizeof(double)> buffer_;
  const std::byte* data_ = nullptr;
  int element_size_ = 0;
  Loops<1> loops_;    // of an input that is not dense
  Index period_ = 0;  // of an input that repeats soon, which is packed once
  // Of an input with long rows that are dense or that repeat one element: their length, the current one, and
  // the number of those that follow it along the axis above.
  Index row_ = 0, row_end_ = 0, rows_ahead_ = 0;
  const std::byte* row_data_ = nullptr;
  // Whether the buffer holds one element repeated: a register's worth if the mask is 0, else `copies_`.
  bool repeats_ = false;
  Index copies_ = 0, repeat_mask_ = -1;
};

// Whether a block of this input would take one element from each cache line.
bool is_read_across(const Operand& operand, const Shape& shape) {
  if (operand.dense || operand.data == nullptr) return false;
  const auto loops = merge_axes<1>(shape, {operand.strides});
  const int last = loops.rank - 1;
  return loops.extents[last] > 64 && std::abs(loops.strides[0][last]) > 4 &&
         std::count(loops.strides[0], loops.strides[0] + last, 1) > 0;
}

}  // namespace

void run_lines(const std::function<std::remove_pointer_t<Line>>& line, const Shape& shape,
               std::span<const LineInput> inputs, void* out, int out_size) {
  const bool all_dense = std::ranges::all_of(inputs, [](const LineInput& input) { return input.operand->dense; });
  for (std::size_t i = 0; !all_dense && i < inputs.size(); ++i) {
    const Operand* operand = inputs[i].operand;
    const int element_size = inputs[i].element_size;
    if (!is_read_across(*operand, shape)) continue;
    const Scratch<std::byte> elements(backend().pool, size_of(shape) * element_size);
    const Operand copied{elements.data(), dense_strides(shape), true};
    backend().copies.copy(element_size, shape, *operand, elements.data(), copied.strides);
    std::array<LineInput, max_arity> others = {};
    std::ranges::copy(inputs, others.begin());
    others[i].operand = &copied;
    return run_lines(line, shape, {others.data(), inputs.size()}, out, out_size);
  }
  parallel_for(size_of(shape), element_work, [&](Index begin, Index end) {
    std::array<LineBlock, max_arity> blocks = {};
    if (all_dense) {
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        blocks[i].data = static_cast<const std::byte*>(inputs[i].operand->data) + begin * inputs[i].element_size;
      }
      return line(blocks.data(), static_cast<std::byte*>(out) + begin * out_size, end - begin);
    }
    std::array<Feed, max_arity> feeds;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      feeds[i].open(inputs[i], shape, std::min(end - begin, block_length));
    for (Index count = 0; begin < end; begin += count) {
      count = std::min(end - begin, block_length);
      for (std::size_t i = 0; i < inputs.size(); ++i) count = std::min(count, feeds[i].longest_block(begin));
      for (std::size_t i = 0; i < inputs.size(); ++i) blocks[i] = feeds[i].block(begin, count);
      line(blocks.data(), static_cast<std::byte*>(out) + begin * out_size, count);
    }
  });
}

}  // namespace weft::kernels::cpu
