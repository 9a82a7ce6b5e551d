#include "autodiff/ops/indexing/subscripts.hpp"

#include <algorithm>

#include "autodiff/op_call.hpp"
#include "autodiff/ops/axes.hpp"
#include "autodiff/ops/indexing/positions.hpp"
#include "autodiff/ops/slices.hpp"
#include "weft/autodiff/ops/indexing.hpp"

namespace weft {
namespace {

bool is_mask(const GpuArray& array) { return array.dtype() == DType::boolean; }

// The axes that an ellipsis stands for.
int unnamed_axes(const char* op, const Shape& shape, const Subscripts& subscripts) {
  int named = 0, ellipses = 0;
  for (const Subscript& subscript : subscripts.list) {
    const auto* array = std::get_if<GpuArray>(&subscript.value);
    if (std::holds_alternative<Ellipsis>(subscript.value)) {
      ++ellipses;
    } else if (!std::holds_alternative<NewAxis>(subscript.value)) {
      named += array != nullptr && is_mask(*array) ? array->ndim() : 1;
    }
  }
  if (ellipses > 1) fail<ValueError>("{}: there may be one ellipsis, not {}", op, ellipses);
  if (named > shape.ndim())
    fail<ShapeError>("{}: the subscripts name {} axes, but shape {} has {}", op, named, shape, shape.ndim());
  return shape.ndim() - named;
}

// Takes subscripts from left to right.
class SubscriptReader {
 public:
  SubscriptReader(Selection& selection, const Shape& source, int unnamed)
      : selection_(selection), op_(selection.op), source_(source), unnamed_(unnamed) {}

  void operator()(Index position) {
    const Index extent = source_[axis_];
    if (position < -extent || position >= extent) {
      fail<IndexError>("{}: index {} is out of range for axis {} of size {} (source shape {})", op_, position, axis_,
                       extent, source_);
    }
    join_group();
    selection_.box.push_back({axis_++, position < 0 ? position + extent : position, 1});
  }

  void operator()(const Range& range) {
    const raw::Slice slice = checked_slice(op_, source_, axis_, range);
    if (slice.count != source_[axis_] || slice.step != 1) selection_.box.push_back(slice);
    pass({slice.count}, 1);
  }

  void operator()(Ellipsis /*all*/) { pass(source_.part(axis_, axis_ + unnamed_), unnamed_); }
  void operator()(NewAxis /*added*/) { pass({1}, 0); }

  void operator()(const GpuArray& array) {
    if (!is_mask(array)) {
      check_index(op_, array, axis_, source_[axis_], source_);
    } else if (source_.part(axis_, axis_ + array.ndim()) != array.shape()) {
      fail<ShapeError>("{}: the mask has shape {}, which is not how shape {} goes on from axis {}", op_, array.shape(),
                       source_, axis_);
    }
    join_group();
    selection_.indices.push_back(is_mask(array) ? flatten(array) : array);
    indexed_axes_.push_back(selection_.view.ndim());
    is_mask(array) ? extend({array.size()}, array.ndim()) : extend({source_[axis_]}, 1);
  }

  void finish() {
    extend(source_.part(axis_, source_.ndim()), 0);
    if (indexed_axes_.empty()) return;
    // As in NumPy, the indices' axes take the place of their group, or come first if it was interrupted.
    selection_.place = interrupted_ ? 0 : group_axis_;
    Axes& order = selection_.order = all_axes(selection_.view.ndim());
    std::erase_if(order, [&](int axis) { return std::ranges::count(indexed_axes_, axis) > 0; });
    order.insert(order.begin() + selection_.place, indexed_axes_.begin(), indexed_axes_.end());
    for (const int axis : order) selection_.grouped.push_back(selection_.view[axis]);
  }

 private:
  // Integers and arrays form one group.
  void join_group() {
    if (group_axis_ < 0) group_axis_ = selection_.view.ndim();
    interrupted_ |= group_ended_;
  }

  void pass(const Shape& extents, int source_axes) {
    group_ended_ |= group_axis_ >= 0;
    extend(extents, source_axes);
  }

  void extend(const Shape& extents, int source_axes) {
    selection_.view = checked_splice(op_, selection_.view, selection_.view.ndim(), 0, extents);
    axis_ += source_axes;
  }

  Selection& selection_;
  const char* op_;
  const Shape& source_;
  int unnamed_;
  int axis_ = 0;  // the next one of the source
  Axes indexed_axes_;
  int group_axis_ = -1;
  bool group_ended_ = false, interrupted_ = false;
};

}  // namespace

GpuArray take_box(GpuArray x, const Box& box) {
  for (const raw::Slice& slice : box) x = take_slice(x, slice);
  return x;
}

Selection::Selection(const char* caller, const Shape& shape, const Subscripts& subscripts) : op(caller) {
  SubscriptReader reader(*this, shape, unnamed_axes(op, shape, subscripts));
  for (const Subscript& subscript : subscripts.list) std::visit(reader, subscript.value);
  reader.finish();
}

GpuArray Selection::as_rows(GpuArray box_of_x) const {
  box_of_x = reshape(box_of_x, view);
  if (indices.empty()) return box_of_x;
  return flatten(transpose(box_of_x, order), place, place + std::ssize(indices) - 1);
}

GpuArray Selection::from_rows(GpuArray rows, const Shape& box_shape) const {
  if (!indices.empty()) rows = transpose(reshape(rows, grouped), inverse_of(order));
  return reshape(rows, box_shape);
}

GpuArray Selection::positions(Device device) const {
  Arrays coordinates = indices;
  for (GpuArray& index : coordinates) index = is_mask(index) ? nonzero(index) : index;
  const int count = static_cast<int>(indices.size());
  GpuArray found = positions_of(op, coordinates, grouped.part(place, place + count), device);
  checked_splice(op, grouped, place, count, found.shape());
  return found;
}

Subscript::Subscript(const Range& range) : value(range) {}
Subscript::Subscript(const GpuArray& array) : value(array) {}
Subscript::Subscript(Ellipsis all) : value(all) {}
Subscript::Subscript(NewAxis added) : value(added) {}
Subscripts::Subscripts(std::initializer_list<Subscript> subscripts) : list(subscripts) {}
Subscripts::Subscripts(std::vector<Subscript> subscripts) : list(std::move(subscripts)) {}

GpuArray GpuArray::operator[](const Subscripts& subscripts) const {
  const OpCall call("subscript", Route::composed);
  const Selection selection("subscript", shape(), subscripts);
  const GpuArray rows = selection.as_rows(take_box(*this, selection.box));
  return selection.indices.empty() ? rows : gather(rows, selection.positions(device()), selection.place);
}

}  // namespace weft
