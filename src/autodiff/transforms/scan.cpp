#include "autodiff/scan/scan.hpp"

#include "array/random_stream.hpp"
#include "autodiff/fusion/lazy.hpp"
#include "autodiff/ops/alias.hpp"
#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/joining.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

ArraySpec slice_of(const GpuArray& sequence) {
  return ArraySpec::like(sequence, raw::shape(sequence).part(1, sequence.ndim()));
}

// The primitive, with its inputs. There is none if the function does something that cannot be traced.
std::optional<Scan> trace_body(const StepFunction& function, Arrays& inputs, std::size_t carries, Index steps) {
  const kernels::RandomKey start = random_stream();
  const BodyTracer::Open tracer;
  Arrays carry, slices;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    (i < carries ? carry : slices)
        .push_back(tracer->symbolic(i < carries ? ArraySpec::of(inputs[i]) : slice_of(inputs[i])));
  ScanParts parts;
  try {
    parts = function(carry, slices);
  } catch (const TapeError&) {
    if (!tracer->needs_loop) throw;
  }
  const kernels::RandomKey end = std::exchange(random_stream(), start);
  if (tracer->needs_loop) return std::nullopt;
  if (const auto draws = static_cast<Index>(end.draw - start.draw); draws > 0) {
    slices.push_back(tracer->draw_offset());
    inputs.push_back(arange(steps, DType::int64, Device::cpu()) * draws);
    random_stream().draw += static_cast<std::uint64_t>(steps) * draws;
  }
  Body body = tracer->finish(joined({carry, slices}), joined({parts.carry, parts.outputs, parts.totals}), inputs);
  return Scan{std::make_shared<Body>(std::move(body)), steps, carries, slices.size(), parts.outputs.size()};
}

// Each step is a checkpoint, so the tapes keep little more than the carries.
ScanParts scan_as_loop(const StepFunction& function, const Arrays& carry, const Arrays& sequences, Index steps) {
  OpCall call("scan, as a loop", Route::composed);
  call.run_users_code();
  ScanParts all{carry};
  std::vector<Arrays> columns;
  // Without steps, a call on zeros tells the shapes of the results.
  std::optional<RandomReplay> unused_draws;
  if (steps == 0) unused_draws.emplace(random_stream());
  for (Index step = 0; step < std::max<Index>(steps, 1); ++step) {
    Arrays slices;
    for (const GpuArray& x : sequences)
      slices.push_back(steps > 0 ? select(x, 0, step) : contiguous(slice_of(x).zeros()));
    ScanParts parts;
    checkpoint(MultiFunction([&](const Arrays& before) { return (parts = function(before, slices)).carry; }),
               all.carry);
    if (step > 0 && parts.outputs.size() != columns.size())
      fail<ShapeError>("scan: the body gave {}, and then {}", pluralize(columns.size(), "output"),
                       parts.outputs.size());
    columns.resize(parts.outputs.size());
    for (std::size_t i = 0; i < columns.size(); ++i) columns[i].push_back(parts.outputs[i]);
    for (std::size_t i = 0; i < parts.totals.size(); ++i) {
      if (step == 0) all.totals.push_back(zeros_like(parts.totals[i]));
      if (steps > 0) all.totals[i] += parts.totals[i];
    }
    if (steps > 0) all.carry = std::move(parts.carry);
  }
  std::ranges::transform(all.carry, all.carry.begin(), passed_through);
  for (const Arrays& column : columns) all.outputs.push_back(slice(stack(column), 0, 0, steps));
  return all;
}

// A carry must keep its dtype, but under Autocast a body may give either precision. The wide one holds both.
Arrays widened_under_autocast(Arrays carry) {
  for (GpuArray& x : carry) {
    const DType wide = autocast(Precision::wide, x.dtype());
    x = converted(std::move(x), wide);
  }
  return carry;
}

void check_carry(const Arrays& before, const Arrays& after) {
  if (after.size() != before.size())
    fail<ShapeError>("scan: the body got a carry of {}, but returned one of {}", pluralize(before.size(), "array"),
                     after.size());
  for (std::size_t i = 0; i < before.size(); ++i) {
    const auto check = [&]<class Error>(const char* what, const auto& given, const auto& returned) {
      if (given != returned)
        fail<Error>("scan: carry {} has {} {}, but the body returned {} for it", i, what, given, returned);
    };
    check.operator()<ShapeError>("shape", before[i].shape(), after[i].shape());
    check.operator()<DTypeError>("dtype", before[i].dtype(), after[i].dtype());
    check.operator()<DeviceError>("device", before[i].device(), after[i].device());
  }
}

// An array that was never assigned has no identity, by which the rules would take it for an absent one.
Arrays with_identities(Arrays arrays) {
  for (GpuArray& x : arrays) x = raw::identity(x) == 0 ? raw::detached(x) : x;
  return arrays;
}

Scanned checked_scan(const ScanBody& body, const Arrays& carry, const Arrays& sequences, Index steps) {
  if (!body) fail<ValueError>("scan: the body is empty");
  OpCall call("scan");
  call.run_users_code();
  const auto step = [&](const Arrays& before, const Arrays& slices) {
    Scanned results = body(before, slices);
    results.carry = widened_under_autocast(std::move(results.carry));
    check_carry(before, results.carry);
    for (Arrays* list : {&results.carry, &results.outputs})
      std::ranges::transform(*list, list->begin(), passed_through);
    return ScanParts{with_identities(std::move(results.carry)), with_identities(std::move(results.outputs))};
  };
  ScanParts all = scan_steps(step, with_identities(widened_under_autocast(carry)), with_identities(sequences), steps);
  return {std::move(all.carry), std::move(all.outputs)};
}

}  // namespace

ScanParts scan_steps(const StepFunction& function, const Arrays& carry, const Arrays& sequences, Index steps) {
  Arrays inputs = joined({carry, sequences});
  const std::optional<Scan> op = trace_body(function, inputs, carry.size(), steps);
  if (!op) return scan_as_loop(function, carry, sequences, steps);
  // Under an outer scan, this one's draws come behind those of the outer steps before.
  if (op->sequences > sequences.size()) {
    for (const GpuArray& offset : draw_inputs()) inputs[carry.size() + sequences.size()] += offset;
  }
  // Under an outer scan, the backward pass finds the carries again.
  const bool keeps = !carry.empty() && is_any_tracked(inputs) && std::ranges::none_of(inputs, raw::is_symbolic);
  const Scan applied = keeps ? op->keeping_carries() : *op;
  const Fusing at_once(false);  // so that its errors come from this call. Its steps know whether they are fused
  ScanParts parts = ScanParts::of(apply_to(applied, inputs), applied.carries, applied.stacked);
  parts.outputs.resize(op->stacked);
  return parts;
}

Scanned scan(const ScanBody& body, const Arrays& carry, const Arrays& sequences) {
  if (sequences.empty()) fail<ValueError>("scan: there must be at least one sequence, or else a number of steps");
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    if (sequences[i].ndim() == 0) fail<ShapeError>("scan: sequence {} has shape (), and so no slices", i);
    if (sequences[i].size(0) != sequences[0].size(0)) {
      fail<ShapeError>(
          "scan: the sequences must agree on axis 0, but sequence 0 has shape {} and sequence {} has shape {}",
          sequences[0].shape(), i, sequences[i].shape());
    }
  }
  return checked_scan(body, carry, sequences, sequences.front().size(0));
}

Scanned scan(const ScanBody& body, const Arrays& carry, Index steps) {
  if (steps < 0) fail<ValueError>("scan: the number of steps must be at least 0, not {}", steps);
  return checked_scan(body, carry, {}, steps);
}

}  // namespace weft
