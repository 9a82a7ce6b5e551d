// Eigenvalues and singular values. Their vectors turn towards each other at rates that are divided by the gaps between
// the values, so the derivatives must take care where a gap is 0.
#include <cmath>

#include "autodiff/fusion/lowering.hpp"
#include "autodiff/linalg/matrices.hpp"
#include "weft/autodiff/ops/logic.hpp"
#include "weft/autodiff/ops/statistics.hpp"

namespace weft::linalg {
namespace {

GpuArray as_row(const GpuArray& values) { return unsqueeze(values, -2); }
GpuArray as_column(const GpuArray& values) { return unsqueeze(values, -1); }
GpuArray skew(const GpuArray& a) { return a - transposed(a); }

// Whether each element is more than rounding, beside the largest of that matrix of `scale`.
GpuArray is_significant(const GpuArray& a, const GpuArray& scale) {
  return abs(a) > std::sqrt(epsilon_of(a.dtype())) * max(abs(stop_gradient(scale)), {-2, -1}, true);
}

// For each pair of the values, whether they differ by more than rounding.
GpuArray are_parted(const GpuArray& values) {
  return is_significant(as_row(values) - as_column(values), as_row(values));
}

// Differences or sums of a matrix's values, of which some may be 0 to within rounding.
class Gaps {
 public:
  Gaps(const GpuArray& gaps, const GpuArray& values) {
    const double tolerance = (8 + std::sqrt(static_cast<double>(values.size(-1)))) * epsilon_of(values.dtype());
    is_tied_ = abs(stop_gradient(gaps)) <= tolerance * as_column(max(abs(stop_gradient(values)), -1, true));
    divisors_ = where(is_tied_, INFINITY, gaps);
  }

  // Tied vectors do not turn, which is one of the ways in which they could.
  GpuArray divide(const GpuArray& a) const { return a / divisors_; }
  // NaN at a tie that the result `depends` on. Its gradient does not exist, or cannot be told from the cotangents.
  GpuArray divide(const GpuArray& a, const GpuArray& depends) const {
    return where(is_tied_ * depends, NAN, divide(a));
  }

  const GpuArray& is_tied() const { return is_tied_; }

 private:
  GpuArray is_tied_, divisors_;
};

// The gradient's part between the vectors, from `overlaps`: the vectors' transposes times their cotangents. A result
// depends on a tie if turning its vectors changes it, if it uses both them and their values, as a function of the
// whole matrix does, or if it treats those values differently.
GpuArray between_vectors(const GpuArray& overlaps, const GpuArray& values, const GpuArray& d_values) {
  const GpuArray turning = skew(overlaps), uses_values = (as_row(d_values) != 0) + (as_column(d_values) != 0);
  const GpuArray depends =
      is_significant(turning, overlaps) + is_significant(overlaps, overlaps) * uses_values + are_parted(d_values);
  return Gaps(as_row(values) - as_column(values), values).divide(turning / 2, depends * (identity_like(overlaps) == 0));
}

// Passes on the cotangents of the values, which are its second input. If a tangent parts the cotangents of tied values,
// the second derivative has a term for the turning of their vectors, which is 0 over 0 here. So it is NaN.
struct TiedCotangents : PassesOn {
  static GpuArray of(const GpuArray& d_values, const GpuArray& values) {
    return is_tracked(d_values) && values.size() > 0 ? apply_op(TiedCotangents{}, d_values, stop_gradient(values))
                                                     : d_values;
  }

  static Positions saves(Positions /*differentiated*/) { return input_at(1); }
  static void vjp(Vjp& step) { step.give(0, step.take()); }
  static GpuArray jvp(const Jvp& step) {
    const GpuArray change = step.tangent(0), &values = step.inputs[1];
    return where(any(Gaps(as_row(values) - as_column(values), values).is_tied() * are_parted(change), -1), NAN, change);
  }
  static GpuArray batch(const Batch& batch) { return apply_op(TiedCotangents{}, batch.stacked(0), batch.stacked(1)); }
};

// Runs eigh or svd, and gives the left vectors, the values, and the right vectors, which for eigh are none.
Arrays decompose(const char* op, Factorization::Kind kind, const GpuArray& a) {
  const GpuArray columns = by_columns(a), left = raw::copy(columns);
  const bool is_svd = kind == Factorization::Kind::svd;
  const Shape of_values = raw::shape(columns).part(0, a.ndim() - 1);
  if (!all(isfinite(columns)).item<bool>()) {
    const GpuArray is_bad = logical_not(isfinite(columns));
    refuse_flagged(op, is_svd ? is_bad : triu(is_bad), 2, "has an element that is not finite");
  }
  const GpuArray values = ArraySpec::like(a, of_values).empty(op),
                 failed = zeros(batch_of(a), DType::int32, a.device());
  const GpuArray right = ArraySpec::like(a, raw::shape(columns).with(-1, is_svd ? a.size(-1) : 0)).empty(op);
  factor(columns, {.kind = kind,
                   .values = raw::data(values),
                   .left = raw::data(left),
                   .right = raw::data(right),
                   .failed = raw::data<std::int32_t>(failed)});
  raw::set_bounds(failed, std::nullopt);
  refuse_flagged(op, failed, 0, "did not converge");
  return {transposed(left), values, right};
}

// Gives the vectors and the values.
struct SymmetricEigen {
  static constexpr std::size_t checked_outputs = 2;

  static Specs infer(Inputs in) {
    return {ArraySpec::of(in[0]), ArraySpec::like(in[0], raw::shape(in[0]).part(0, in[0].ndim() - 1))};
  }
  static Arrays run(Inputs in) {
    Arrays parts = decompose("eigh", Factorization::Kind::eigh, in[0]);
    parts.pop_back();
    return parts;
  }
  static Positions saves(Positions /*differentiated*/) { return first_output | later_outputs; }
  static void vjp(Vjp& step) {
    const GpuArray &v = step.outputs[0], d_values = TiedCotangents::of(step.take(1), step.outputs[1]);
    GpuArray moved = v * as_row(d_values);
    if (step.cotangent(0) != nullptr && v.size() > 0)
      moved += matmul(v, between_vectors(matmul(transposed(v), step.take(0)), step.outputs[1], d_values));
    step.give(0, matmul(moved, transposed(v)));
  }
  static Arrays jvp(const Jvp& step) {
    const GpuArray &v = step.outputs[0], &values = step.outputs[1], d_a = step.tangent(0);
    if (v.size() == 0) return {};
    const GpuArray inner = matmul(transposed(v), matmul((d_a + transposed(d_a)) / 2, v));
    return {matmul(v, Gaps(as_row(values) - as_column(values), values).divide(inner)), diagonal_of(inner)};
  }
  static Arrays batch(const Batch& batch) { return apply_op(SymmetricEigen{}, batch.inputs[0]); }
};

// Gives U, the values and V, for a matrix that is not wide. The parts of the derivatives that turn U and V alike go by
// the values' differences, and those that turn them apart by their sums. So U V' has its gradient at any repeated
// value.
struct SingularValues {
  static constexpr std::size_t checked_outputs = 3;

  static Specs infer(Inputs in) {
    const Shape square = in[0].shape().with(-2, in[0].size(-1));
    return {ArraySpec::of(in[0]), ArraySpec::like(in[0], square.part(0, square.ndim() - 1)),
            ArraySpec::like(in[0], square)};
  }
  static Arrays run(Inputs in) { return decompose("svd", Factorization::Kind::svd, in[0]); }
  static Positions saves(Positions /*differentiated*/) { return first_output | later_outputs; }
  static void vjp(Vjp& step) {
    const GpuArray &u = step.outputs[0], &s = step.outputs[1], &v = step.outputs[2];
    const GpuArray d_s = TiedCotangents::of(step.take(1), s);
    GpuArray moved = u * as_row(d_s);
    const bool uses_u = step.cotangent(0) != nullptr, uses_v = step.cotangent(2) != nullptr;
    if ((uses_u || uses_v) && u.size() > 0) {
      const GpuArray d_u = step.take(0), of_u = uses_u ? matmul(transposed(u), d_u) : zeros_like(v);
      const GpuArray of_v = uses_v ? matmul(transposed(v), step.take(2)) : zeros_like(v);
      const GpuArray apart = skew(of_u - of_v) / 2, scale = abs(of_u) + abs(of_v);
      const GpuArray by_sums = Gaps(as_row(s) + as_column(s), s).divide(apart, is_significant(apart, scale));
      moved += matmul(u, between_vectors(of_u + of_v, s, d_s) + by_sums);
      if (u.size(-2) > u.size(-1)) {
        const GpuArray outside = d_u - matmul(u, of_u);
        moved += Gaps(as_row(s), s).divide(outside, is_significant(outside, d_u));
      }
    }
    step.give(0, matmul(moved, transposed(v)));
  }
  static Arrays jvp(const Jvp& step) {
    const GpuArray &u = step.outputs[0], &s = step.outputs[1], &v = step.outputs[2];
    if (u.size() == 0) return {};
    const GpuArray moved = matmul(step.tangent(0), v), inner = matmul(transposed(u), moved);
    const GpuArray alike = Gaps(as_row(s) - as_column(s), s).divide((inner + transposed(inner)) / 2);
    const GpuArray apart = Gaps(as_row(s) + as_column(s), s).divide(skew(inner) / 2);
    GpuArray d_u = matmul(u, alike + apart);
    if (u.size(-2) > u.size(-1)) d_u += Gaps(as_row(s), s).divide(moved - matmul(u, inner));
    return {d_u, diagonal_of(inner), matmul(v, alike - apart)};
  }
  static Arrays batch(const Batch& batch) { return apply_op(SingularValues{}, batch.inputs[0]); }
};

}  // namespace

Eigh eigh(const GpuArray& a) {
  const OpCall call("eigh");
  const Arrays parts = apply_op(SymmetricEigen{}, checked_matrices("eigh", a, true));
  return {result_for(a, parts[1]), result_for(a, parts[0])};
}

Svd svd(const GpuArray& a) {
  const OpCall call("svd");
  const GpuArray matrices = checked_matrices("svd", a, false);
  const bool is_wide = a.size(-2) < a.size(-1);
  const Arrays parts = apply_op(SingularValues{}, is_wide ? transposed(matrices) : matrices);
  return {result_for(a, parts[is_wide ? 2 : 0]), result_for(a, parts[1]),
          transposed(result_for(a, parts[is_wide ? 0 : 2]))};
}

}  // namespace weft::linalg
