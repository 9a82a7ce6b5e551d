// Linear systems. A matrix is factored once, and its derivatives of every order are further solutions by those factors.
#include <climits>

#include "autodiff/linalg/matrices.hpp"
#include "weft/autodiff/ops/statistics.hpp"

namespace weft::linalg {
namespace {

using Form = Substitution::Form;

// Gives the factors and the pivots, as constants.
struct Lu {
  const char* op;
  static constexpr std::size_t checked_outputs = 0;

  static Specs infer(Inputs in) {
    return {ArraySpec::of(in[0]), {raw::shape(in[0]).part(0, in[0].ndim() - 1), DType::int32, in[0].device()}};
  }
  Arrays run(Inputs in) const {
    const System system{Form::lu, {}, by_columns(in[0]), infer(in)[1].empty("solve")};
    factor(system.factors, {.kind = Factorization::Kind::lu, .pivots = raw::data<std::int32_t>(system.pivots)});
    if (op != nullptr) refuse_flagged(op, system.lost_pivots(), 1, "is singular");
    return {system.factors, system.pivots};
  }
  Arrays batch(const Batch& batch) const { return apply_op(*this, batch.inputs[0]); }
};

struct LostPivots {
  static ArraySpec infer(Inputs in) {
    return {raw::shape(in[0]).part(0, in[0].ndim() - 1), DType::boolean, in[0].device()};
  }
  static GpuArray run(Inputs in) {
    const GpuArray factors = raw::dense(in[0]);
    GpuArray lost = infer(in).empty("solve");
    if (lost.size() > 0) {
      raw::backend(lost).linalg.find_lost_pivots(factors.dtype(), size_of(batch_of(factors)), factors.size(-1),
                                                 raw::data(factors), raw::data<std::uint8_t>(lost));
    }
    return lost;
  }
  static GpuArray batch(const Batch& batch) { return apply_op(LostPivots{}, batch.inputs[0]); }
};

// Passes on a triangle, unless an element of its diagonal is within `tolerance` times the length of its column.
struct RegularTriangle {
  const char *op, *fault;
  double tolerance;
  static constexpr std::size_t checked_outputs = 0;

  GpuArray run(Inputs in) const {
    GpuArray a = raw::detached(in[0]);
    const GpuArray pivots = diagonal_of(a);
    refuse_flagged(op, tolerance == 0 ? pivots == 0 : abs(pivots) <= tolerance * norm(a, -2), 1, fault);
    return a;
  }
  static void vjp(Vjp& step) { step.give(0, step.take()); }
  static GpuArray jvp(const Jvp& step) { return step.tangent(0); }
  GpuArray batch(const Batch& batch) const { return apply_op(*this, batch.inputs[0]); }
};

// Solves a System. Its inputs are the right sides and the System's three arrays, all with one batch.
struct Solve {
  Form form;
  bool is_transposed;

  System system(std::span<const GpuArray> in) const { return {form, in[1], in[2], in[3]}; }
  // The part of a matrix that counts.
  GpuArray read(const GpuArray& a) const { return form == Form::lu ? a : form == Form::upper ? triu(a) : tril(a); }

  GpuArray run(Inputs in) const {
    const GpuArray x = by_columns(in[0]);
    if (x.size() > 0) {
      // A triangle that lies in rows is its own transpose in columns.
      const bool in_rows = form != Form::lu && raw::is_dense(in[1]);
      const GpuArray factors = form == Form::lu ? raw::dense(in[2])
                               : in_rows        ? in[1]
                                                : raw::dense(transposed(raw::detached(in[1])));
      const GpuArray pivots = raw::dense(in[3]);
      const Form own = !in_rows ? form : form == Form::upper ? Form::lower : Form::upper;
      raw::backend(x).linalg.substitute(
          x.dtype(), {own, is_transposed != in_rows, size_of(batch_of(x)), x.size(-1), x.size(-2), raw::data(factors),
                      raw::data<std::int32_t>(pivots), raw::data(x)});
    }
    return transposed(x);
  }
  static Positions saves(Positions /*differentiated*/) { return (all_inputs & ~input_at(0)) | first_output; }
  void vjp(Vjp& step) const {
    const GpuArray d_b = system(step.inputs).solve(step.take(), !is_transposed), &x = step.outputs[0];
    if (step.needs(1)) step.give(1, read(is_transposed ? matmul(-x, transposed(d_b)) : matmul(-d_b, transposed(x))));
    step.give(0, d_b);
  }
  GpuArray jvp(const Jvp& step) const {
    GpuArray change = step.tangents[0].value_or(step.results[0].zeros());
    if (const auto& d_a = step.tangents[1])
      change -= matmul(is_transposed ? transposed(read(*d_a)) : read(*d_a), step.outputs[0]);
    return system(step.inputs).solve(change, is_transposed);
  }
  GpuArray batch(const Batch& batch) const { return system(batch.inputs).solve(batch.stacked(0), is_transposed); }
};

// Least squares by kernels that never form Q. They take matrices that are not wide, each with right sides of its own.
struct LeastSquares {
  static System triangle_of(const GpuArray& r, Index rows) {
    const double tolerance = (4 + std::sqrt(static_cast<double>(rows))) * epsilon_of(r.dtype());
    return System::triangle(apply_op(RegularTriangle{"lstsq", "does not have full rank", tolerance}, r), true);
  }

  static ArraySpec infer(Inputs in) { return ArraySpec::like(in[1], in[1].shape().with(-2, in[0].size(-1))); }
  static GpuArray definition(const Arrays& in) {
    const bool is_wide = in[0].size(-2) < in[0].size(-1);
    const auto [q, r] = qr(is_wide ? transposed(in[0]) : in[0]);
    const System system = triangle_of(r, q.size(-2));
    return is_wide ? matmul(q, system.solve(in[1], true)) : system.solve(matmul(transposed(q), in[1]));
  }
  static GpuArray run(Inputs in) {
    const GpuArray a = by_columns(in[0]), b = by_columns(in[1]), scales = reduce_to_triangle(a);
    const Index rows = a.size(-1), columns = a.size(-2);
    raw::backend(a).linalg.reflect(
        a.dtype(), {size_of(batch_of(a)), rows, columns, b.size(-2), raw::data(a), raw::data(scales), raw::data(b)});
    return triangle_of(transposed(tril(slice(a, -1, 0, columns))), rows).solve(transposed(slice(b, -1, 0, columns)));
  }
  static void vjp(Vjp& step) {
    vjp_of([](const Arrays& in) { return Arrays{definition(in)}; }, step);
  }
};

// Checks the operands, and calls solver(a, b) on floats of one dtype, with a vector as a column.
template <class Solver>
GpuArray checked_solution(const char* op, const GpuArray& a, const GpuArray& b, bool is_square, const Solver& solver) {
  const OpCall call(op);
  raw::check_same_device(op, a, b);
  const GpuArray matrices = checked_matrices(op, a.to(promote_types(a.dtype(), b.dtype())), is_square);
  if (b.ndim() == 0 || b.size(b.ndim() == 1 ? 0 : -2) != a.size(-2))
    fail<ShapeError>("{}: shapes {} and {} must have as many rows, where one axis is a column", op, a.shape(),
                     b.shape());
  const GpuArray sides = checked_matrices(op, (b.ndim() == 1 ? unsqueeze(b, 1) : b).to(matrices.dtype()), false);
  broadcast_shapes(op, batch_of(a), batch_of(sides));
  const GpuArray x = converted(solver(matrices, sides), floating(promote_types(a.dtype(), b.dtype())));
  return b.ndim() == 1 ? squeeze(x, -1) : x;
}

}  // namespace

System System::by_lu(const char* op, const GpuArray& a) {
  const Arrays parts = apply_op(Lu{op}, a);
  return {Form::lu, a, parts[0], parts[1]};
}

System System::triangle(const GpuArray& a, bool upper) { return {upper ? Form::upper : Form::lower, a, {}, {}}; }

GpuArray System::solve(const GpuArray& b, bool is_transposed) const {
  const Shape own = batch_of(a), batch = broadcast_shapes("solve", own, batch_of(b));
  const Index size = a.size(-1), count = b.size(-1), items = size_of(batch);
  // The right sides that share one matrix are one wide right side.
  const bool folds = size_of(own) == 1 && items > 1 && items * count <= INT_MAX;
  const auto fitted = [&](const GpuArray& x, const Shape& of_item) {
    if (raw::identity(x) == 0) return x;
    return folds ? reshape(x, of_item) : broadcast_to(x, of_item.splice(0, 0, batch));
  };
  const GpuArray sides = folds ? transposed(reshape(transposed(b), {items * count, size})) : fitted(b, {size, count});
  const GpuArray x = apply_op(Solve{form, is_transposed}, sides, fitted(a, {size, size}), fitted(factors, {size, size}),
                              fitted(pivots, {size}));
  return folds ? transposed(reshape(transposed(x), Shape{count, size}.splice(0, 0, batch))) : x;
}

GpuArray System::lost_pivots() const { return apply_op(LostPivots{}, factors); }

GpuArray solve(const GpuArray& a, const GpuArray& b) {
  return checked_solution("solve", a, b, true, [](const GpuArray& matrices, const GpuArray& sides) {
    return System::by_lu("solve", matrices).solve(sides);
  });
}

GpuArray solve_triangular(const GpuArray& a, const GpuArray& b, const TriangularOptions& options) {
  return checked_solution("solve_triangular", a, b, true, [&](const GpuArray& matrices, const GpuArray& sides) {
    const GpuArray regular = apply_op(RegularTriangle{"solve_triangular", "is singular", 0}, matrices);
    return System::triangle(regular, options.upper).solve(sides);
  });
}

GpuArray lstsq(const GpuArray& a, const GpuArray& b) {
  return checked_solution("lstsq", a, b, false, [](const GpuArray& matrices, const GpuArray& sides) {
    const Index rows = matrices.size(-2);
    const bool has_kernel = rows >= matrices.size(-1) && batch_of(matrices) == batch_of(sides) && matrices.size() > 0 &&
                            sides.size() > 0 && (rows <= kernels::tiny_matrix || !matrices.device().is_gpu());
    return choose_route(has_kernel) == Route::kernel ? apply_op(LeastSquares{}, matrices, sides)
                                                     : LeastSquares::definition({matrices, sides});
  });
}

GpuArray inv(const GpuArray& a) {
  const OpCall call("inv");
  const GpuArray matrices = checked_matrices("inv", a, true);
  return result_for(a, System::by_lu("inv", matrices).solve(identity_like(matrices)));
}

}  // namespace weft::linalg
