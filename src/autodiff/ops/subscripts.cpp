#include "autodiff/ops/subscripts.hpp"

#include <algorithm>

#include "autodiff/op_call.hpp"
#include "autodiff/ops/axes.hpp"
#include "autodiff/ops/positions.hpp"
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

// Takes subscripts from left to right. Those that give views apply at once; index arrays wait for one gather.
class Selection {
 public:
  Selection(const char* op, const GpuArray& x, int unnamed)
      : op_(op), source_(x.shape()), unnamed_(unnamed), view_(x) {}

  void operator()(Index position) {
    const Index extent = view_.size(axis_);
    if (position < -extent || position >= extent) {
      fail<IndexError>("{}: index {} is out of range for axis {} of size {} (source shape {})", op_, position,
                       source_axis_, extent, source_);
    }
    join_group();
    view_ = select(view_, axis_, position);
    ++source_axis_;
  }

  void operator()(const Range& range) {
    view_ = take_slice(view_, checked_slice(op_, view_.shape(), axis_, range));
    pass(1, 1);
  }

  void operator()(Ellipsis /*all*/) { pass(unnamed_, unnamed_); }

  void operator()(NewAxis /*added*/) {
    view_ = reshape(view_, checked_splice(op_, view_.shape(), axis_, 0, {1}));
    pass(1, 0);
  }

  void operator()(const GpuArray& array) {
    if (is_mask(array)) {
      if (view_.shape().part(axis_, axis_ + array.ndim()) != array.shape()) {
        fail<ShapeError>("{}: the mask has shape {}, which is not how shape {} goes on from axis {}", op_,
                         array.shape(), source_, source_axis_);
      }
      view_ = reshape(view_, checked_splice(op_, view_.shape(), axis_, array.ndim(), {array.size()}));
    } else {
      check_index(op_, array, source_axis_, view_.size(axis_), source_);
    }
    join_group();
    indices_.push_back(is_mask(array) ? nonzero(flatten(array)) : array);
    indexed_axes_.push_back(axis_++);
    source_axis_ += is_mask(array) ? array.ndim() : 1;
  }

  GpuArray result() const {
    if (indices_.empty()) return passed_through(view_);
    // As in NumPy, the indices' axes take the place of their group, or come first if it was interrupted.
    const int place = interrupted_ ? 0 : group_axis_, count = static_cast<int>(indices_.size());
    Axes order = all_axes(view_.ndim());
    std::erase_if(order, [&](int axis) { return std::count(indexed_axes_.begin(), indexed_axes_.end(), axis) > 0; });
    order.insert(order.begin() + place, indexed_axes_.begin(), indexed_axes_.end());
    const GpuArray grouped = transpose(view_, order);
    const GpuArray positions = positions_of(op_, indices_, grouped.shape().part(place, place + count), view_.device());
    checked_splice(op_, grouped.shape(), place, count, positions.shape());
    return gather(flatten(grouped, place, place + count - 1), positions, place);
  }

 private:
  // Integers and arrays form one group.
  void join_group() {
    if (group_axis_ < 0) group_axis_ = axis_;
    interrupted_ |= group_ended_;
  }

  void pass(int axes, int source_axes) {
    group_ended_ |= group_axis_ >= 0;
    axis_ += axes;
    source_axis_ += source_axes;
  }

  const char* op_;
  Shape source_;
  int unnamed_;
  GpuArray view_;
  int axis_ = 0, source_axis_ = 0;  // the next one, in the view and in the source
  Arrays indices_;
  Axes indexed_axes_;
  int group_axis_ = -1;
  bool group_ended_ = false, interrupted_ = false;
};

}  // namespace

GpuArray subscripted(const char* op, const GpuArray& x, const Subscripts& subscripts) {
  Selection selection(op, x, unnamed_axes(op, x.shape(), subscripts));
  for (const Subscript& subscript : subscripts.list) std::visit(selection, subscript.value);
  return selection.result();
}

Subscript::Subscript(const Range& range) : value(range) {}
Subscript::Subscript(const GpuArray& array) : value(array) {}
Subscript::Subscript(Ellipsis all) : value(all) {}
Subscript::Subscript(NewAxis added) : value(added) {}
Subscripts::Subscripts(std::initializer_list<Subscript> subscripts) : list(subscripts) {}
Subscripts::Subscripts(std::vector<Subscript> subscripts) : list(std::move(subscripts)) {}

GpuArray GpuArray::operator[](const Subscripts& subscripts) const {
  const OpCall call("subscript", Route::composed);
  return subscripted("subscript", *this, subscripts);
}

}  // namespace weft
