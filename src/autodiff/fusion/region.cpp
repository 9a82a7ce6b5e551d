#include "autodiff/fusion/region.hpp"

#include <fmt/format.h>

#include <unordered_map>

#include "array/index_plan.hpp"
#include "autodiff/fusion/lowering.hpp"
#include "autodiff/fusion/schedule.hpp"
#include "base/pluralize.hpp"
#include "weft/autodiff/ops/indexing.hpp"

namespace weft {
namespace {

// The program for some results of a region.
class Pass {
 public:
  // With an `order`, it takes the rows in that order.
  Pass(const LazyValues& results, Index rows, std::optional<GpuArray> order = {})
      : rows_(rows), order_(std::move(order)), ops_(ops_behind(results)) {
    for (const Deferred* op : ops_) {
      for (const auto& input : op->inputs) ++lowered_[input.get()].uses;
      if (op->gives_rows()) largest_ = std::max(largest_, size_of(op->specs.front().shape));
    }
    for (const auto& result : results) lowered_[result.get()].is_result = true;
    for (const Deferred* op : ops_) lower(*op);
    for (const Instruction& each : builder_.finish().instructions) {
      if (each.kind == Instruction::Kind::scatter) slots_[each.out.buffer] = each.out.shape[0];
    }
  }

  const kernels::Program& program() const { return builder_.program(); }
  // The number of slots of a scatter whose stored int64 index has an element for each row, or 0 for any other result.
  Index slots_of(const LazyValue& result) const {
    const auto slots = slots_.find(lowered_.at(&result).view.buffer);
    if (slots == slots_.end()) return 0;
    const GpuArray& index = result.op->inputs[1]->value;
    return index.size() == rows_ && index.dtype() == DType::int64 ? slots->second : 0;
  }
  // The bytes in one row of all the arrays that an order would permute.
  Index row_bytes() const { return row_bytes_; }

  void run(Device device) {
    kernels::backend(device).programs.run_rows(program(), rows_, {fusion_limits().block_rows, order_.has_value()});
    for (auto& [value, array] : stored_) {
      if (!order_ || !value->op->gives_rows() || array.size() == 0) continue;
      const GpuArray permuted = as_rows(array);
      array = raw::empty_like(array);
      raw::write_rows(as_rows(array), 0, *order_, permuted);
    }
    for (Deferred* op : ops_) op->was_computed = true;
    for (auto& [value, array] : stored_) value->set(std::move(array));
  }

 private:
  struct Lowered {
    View view;
    Index uses = 0;
    bool is_result = false;
    Index repeated_work = 0;  // on the longest path to it, in the ops that an earlier region ran too
  };

  GpuArray as_rows(const GpuArray& x) const { return raw::reshape(x, {rows_, x.size() / rows_}); }

  View read(const Deferred& op, std::size_t position) {
    const LazyValue& input = *op.inputs[position];
    if (input.op) return lowered_[&input].view;
    GpuArray x = input.value;
    if (!op.splits(position)) return builder_.shared(input.mutex ? raw::dense(x) : x);  // as its header promised
    const int axis = row_axis(x.shape());
    const View view = builder_.rows_of(x, axis, rows_);
    if (x.size() == 0 || raw::layout(x).strides[axis] == 0) return view;
    // Ops that read the same rows share one permuted copy.
    auto& known = permuted_[view.buffer];
    if (const auto same = std::ranges::find(known, view, &std::pair<View, View>::first); same != known.end())
      return same->second;
    row_bytes_ += size_of(view.shape) * element_size(x.dtype());
    if (order_) x = raw::reshape(gather(as_rows(x), *order_), x.shape());
    return known.emplace_back(view, builder_.rows_of(x, axis, rows_)).second;
  }

  void lower(const Deferred& op) {
    Lower step{builder_, op.gives_rows() ? Lower::As::rows : Lower::As::total, {}, op.specs};
    Index repeated_work = 0;
    for (std::size_t i = 0; i < op.inputs.size(); ++i) {
      step.inputs.push_back(read(op, i));
      repeated_work = std::max(repeated_work, lowered_[op.inputs[i].get()].repeated_work);
    }
    for (ArraySpec& spec : step.specs) {
      const int axis = row_axis(spec.shape);
      if (op.gives_rows()) spec.shape = spec.shape.with(axis, spec.shape[axis] / rows_);
    }
    const Index work_before = builder_.work();
    op.operation->lower(op.operation.attributes(), step);
    if (op.was_computed) repeated_work += builder_.work() - work_before;
    for (std::size_t i = 0; i < op.outputs.size(); ++i) {
      if (const auto value = op.outputs[i].lock(); value && value->op) keep(value, step.outputs[i], repeated_work);
    }
  }

  // A value that outlives the region is computed again when it is next needed. It is stored instead if it is much
  // narrower than the others, or if it has grown costly, since a chain of regions would take quadratic time.
  void keep(const std::shared_ptr<LazyValue>& value, const View& view, Index repeated_work) {
    constexpr Index most_work = 128, narrowness = 32;
    const Index size = size_of(view.shape);
    Lowered& found = lowered_[value.get()];
    const bool outlives = value.use_count() > found.uses + 1;
    const bool is_narrow = value->op->form.kind == RowForm::Kind::rows && narrowness * size * rows_ <= largest_;
    const bool is_costly = repeated_work > (value->handle.expired() ? most_work * size : 0);
    const bool is_stored = found.is_result || (outlives && (is_narrow || is_costly));
    found.view = view;
    found.repeated_work = is_stored ? 0 : repeated_work;
    if (!is_stored) return;
    stored_.emplace_back(value, value->spec().empty(value->op->name));
    if (value->op->gives_rows()) row_bytes_ += size * element_size(value->spec().dtype);
    builder_.store(view, stored_.back().second, value->op->gives_rows() ? rows_ : 0);
  }

  Index rows_, largest_ = 0, row_bytes_ = 0;
  std::optional<GpuArray> order_;
  std::vector<Deferred*> ops_;
  ProgramBuilder builder_;
  std::unordered_map<const LazyValue*, Lowered> lowered_;
  std::unordered_map<int, std::vector<std::pair<View, View>>> permuted_;  // by buffer, as are the slots
  std::unordered_map<int, Index> slots_;
  std::vector<std::pair<std::shared_ptr<LazyValue>, GpuArray>> stored_;
};

// The scatters that share an index, and for the first index all other results too.
struct SortedResults {
  GpuArray index;
  Index slots;
  LazyValues results;
};

// On the CPU, scatters whose totals outgrow the cache each walk their own plan, if rows are cheap to permute and to
// compute again. Otherwise this gives nothing.
std::vector<SortedResults> by_index(const Region& region, const Pass& pass) {
  constexpr Index widest_rows = 64;  // in bytes, of all that must be permuted
  std::vector<SortedResults> groups;
  LazyValues others;
  Index totals = 0, scatters = 0;
  for (const auto& result : region.results) {
    const Index slots = pass.slots_of(*result);
    if (slots == 0) {
      others.push_back(result);
      continue;
    }
    const GpuArray& index = result->op->inputs[1]->value;
    auto group = std::ranges::find_if(groups, [&](const SortedResults& other) {
      return raw::is_dense(index) && raw::is_dense(other.index) && raw::data(other.index) == raw::data(index);
    });
    if (group == groups.end()) group = groups.insert(group, {index, slots, {}});
    group->results.push_back(result);
    totals += size_of(result->spec().shape);
    ++scatters;
  }
  const auto& instructions = pass.program().instructions;
  const auto count = [&](Instruction::Kind kind) { return std::ranges::count(instructions, kind, &Instruction::kind); };
  if (region.device.is_gpu() || groups.empty() || totals < fusion_limits().least_sorted_totals ||
      pass.row_bytes() > widest_rows || count(Instruction::Kind::scatter) > scatters ||
      count(Instruction::Kind::dropout) > 0 ||
      (groups.size() > 1 && std::ranges::any_of(instructions, &Instruction::is_product)))
    return {};
  groups.front().results.insert(groups.front().results.end(), others.begin(), others.end());
  return groups;
}

std::vector<std::string_view> distinct(const std::vector<const char*>& names) {
  std::vector<std::string_view> found;
  for (const std::string_view name : names) {
    if (std::ranges::count(found, name) == 0) found.push_back(name);
  }
  return found;
}

const char* title_of(const Region& region) {
  std::vector<const char*> names;
  for (const Deferred* op : ops_behind(region.results)) {
    if (op->form.kind == RowForm::Kind::rows) names.push_back(op->name);
  }
  return lasting_name(fmt::format("region of {} ({}) until {}", pluralize(names.size(), "op"),
                                  fmt::join(distinct(names), ", "), fmt::join(distinct(region.ends), ", ")));
}

}  // namespace

void run_region(Region region) {
  std::erase_if(region.results, [](const auto& result) { return result->op == nullptr; });
  if (region.results.empty()) return;
  const OpCall call(thread_context().profiles.empty() ? "region" : title_of(region));
  std::optional<Pass> whole(std::in_place, region.results, region.rows);
  const std::vector<SortedResults> groups = by_index(region, *whole);
  if (groups.empty()) return whole->run(region.device);
  whole.reset();
  for (const auto& [index, slots, results] : groups)
    Pass(results, region.rows, raw::sorted_index(index, slots, region.device).order).run(region.device);
}

}  // namespace weft
