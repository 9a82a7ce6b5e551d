// What the op table leaves out: matrices for the libraries, awkward ones, and derivatives at ties.
#include <cmath>

#include "support/test.hpp"

namespace weft::test {
namespace {

GpuArray turned(const GpuArray& a) { return transpose(a, {0, 2, 1}); }
GpuArray doubles(const Shape& shape) { return randn(shape, DType::float64); }
GpuArray identity(Index size) { return eye(size, DType::float64); }

// Relative to the largest element.
testing::AssertionResult reproduces(const GpuArray& found, const GpuArray& expected) {
  const double scale = expected.size() == 0 ? 1 : std::max(max(abs(expected)).item<double>(), 1e-300);
  return near(found / scale, broadcast_to(expected, found.shape()) / scale, 50 * rounding(found.dtype()));
}

void expect_factorizations(const GpuArray& a) {
  const Index k = std::min(a.size(1), a.size(2));
  const auto [q, r] = linalg::qr(a);
  EXPECT_TRUE(reproduces(matmul(q, r), a));
  EXPECT_TRUE(reproduces(matmul(turned(q), q), eye(k)));
  EXPECT_TRUE(same(r, triu(r)));
  const auto [u, s, vh] = linalg::svd(a);
  EXPECT_TRUE(reproduces(matmul(u * unsqueeze(s, 1), vh), a));
  EXPECT_TRUE(reproduces(matmul(turned(u), u), eye(k)));
  EXPECT_TRUE(reproduces(matmul(vh, turned(vh)), eye(k)));
  EXPECT_TRUE(same(s, sort(abs(s), 1, Order::descending)));
  if (a.size(1) != a.size(2)) return;
  const auto [values, vectors] = linalg::eigh(tril(a) + triu(ones_like(a) * not_a_number, 1));
  EXPECT_TRUE(reproduces(matmul(vectors * unsqueeze(values, 1), turned(vectors)), tril(a) + turned(tril(a, -1))));
  EXPECT_TRUE(reproduces(matmul(turned(vectors), vectors), eye(k)));
  EXPECT_TRUE(same(values, sort(values, 1)));
}

DEVICE_TEST(Linalg, FactorsMatricesOfEverySizeRankAndScale) {
  for (const DType dtype : float_dtypes) {
    for (const Shape& shape :
         {Shape{2, 0, 0}, Shape{0, 3, 3}, Shape{2, 3, 0}, Shape{3, 1, 1}, Shape{9, 3, 3}, Shape{4, 8, 8},
          Shape{3, 8, 5}, Shape{2, 9, 9}, Shape{2, 40, 40}, Shape{2, 33, 7}, Shape{2, 7, 33}, Shape{64, 10, 10}}) {
      TRACE(dtype << ' ' << shape);
      const GpuArray a = randn(shape, dtype),
                     of_rank_one = randn(shape.with(2, 1), dtype) * randn(shape.with(1, 1), dtype);
      const double far = dtype == DType::float32 ? 1e30 : 1e200;
      for (const GpuArray& each : {a, of_rank_one, ones_like(a), zeros_like(a), a * far, a / far})
        expect_factorizations(each);
    }
  }
}

// On the CPU, these take several blocks of reflectors through several panels of columns.
DEVICE_TEST(Linalg, FactorsMatricesOfSeveralPanels) {
  for (const DType dtype : float_dtypes) {
    for (const Shape& shape :
         {Shape{2, 33, 33}, Shape{1, 65, 64}, Shape{1, 170, 170}, Shape{1, 300, 131}, Shape{2, 20, 1}}) {
      TRACE(dtype << ' ' << shape);
      expect_factorizations(randn(shape, dtype));
    }
    const GpuArray a = randn({1, 300, 131}, dtype), x = randn({1, 131, 140}, dtype);
    EXPECT_TRUE(reproduces(linalg::lstsq(a, matmul(a, x)), x));
  }
}

DEVICE_TEST(Linalg, SolvesSystemsOfEverySize) {
  for (const DType dtype : float_dtypes) {
    for (const Index size : {0, 1, 8, 9, 40}) {
      TRACE(dtype << ' ' << size);
      const GpuArray noise = randn({2, size, size}, dtype) / std::sqrt(size + 1), b = randn({3, 1, size, 2}, dtype);
      const GpuArray a = flip(noise + 4 * eye(size, dtype), 1), positive = matmul(turned(a), a);
      EXPECT_TRUE(reproduces(matmul(a, linalg::solve(a, b)), b));
      EXPECT_TRUE(reproduces(matmul(a[0], linalg::solve(a[0], b)), b));
      EXPECT_TRUE(reproduces(matmul(a, linalg::inv(a)), eye(size)));
      EXPECT_TRUE(reproduces(linalg::lstsq(a, b), linalg::solve(a, b)));
      const GpuArray lower = linalg::cholesky(tril(positive));
      EXPECT_TRUE(reproduces(matmul(lower, turned(lower)), positive));
      EXPECT_TRUE(reproduces(matmul(tril(positive), linalg::solve_triangular(positive, b)), b));
      EXPECT_TRUE(reproduces(matmul(turned(lower), linalg::solve_triangular(turned(lower), b, {.upper = true})), b));
      // The flip is size / 2 exchanges of rows.
      const auto [sign, log_abs_det] = linalg::slogdet(a);
      EXPECT_TRUE(holds(sign, {2}, Values(2, size / 2 % 2 == 0 ? 1 : -1)));
      EXPECT_TRUE(reproduces(log_abs_det, sum(log(diagonal(lower, 0, 1, 2)), 1)));
    }
  }
}

// The other triangle is never read, in whichever order the matrix lies.
DEVICE_TEST(Linalg, SubstitutesInEitherTriangle) {
  for (const Index size : {9, 12, 43, 300}) {
    const GpuArray a = doubles({2, size, size}) / size + identity(size);
    for (const bool upper : {false, true}) {
      const GpuArray triangle = upper ? triu(a) : tril(a), stored = where(triangle == 0, not_a_number, triangle);
      for (const Index count : {1, 4, 5}) {
        TRACE(size << ' ' << upper << ' ' << count);
        const GpuArray x = doubles({2, size, count});
        for (const GpuArray& each : {stored, turned(contiguous(turned(stored)))})
          EXPECT_TRUE(reproduces(linalg::solve_triangular(each, matmul(triangle, x), {.upper = upper}), x));
      }
    }
  }
}

CPU_TEST(Linalg, DividesBySubnormalPivots) {
  for (const DType dtype : float_dtypes) {
    const double tiny = std::ldexp(1, dtype == DType::float32 ? -135 : -1030);
    const GpuArray a = tril(ones({12, 12}, dtype)) * tiny, b = cumsum(ones({12, 5}, dtype), 0) * tiny;
    EXPECT_TRUE(same(linalg::solve_triangular(a, b), ones({12, 5}, dtype))) << dtype;
  }
}

// The residual is orthogonal to the columns.
DEVICE_TEST(Linalg, FitsEachMatrixToItsOwnRightSides) {
  for (const DType dtype : float_dtypes) {
    for (const Shape& shape : {Shape{3, 2, 1}, Shape{3, 8, 3}, Shape{2, 9, 4}, Shape{2, 150, 70}}) {
      TRACE(dtype << ' ' << shape);
      const GpuArray a = randn(shape, dtype), b = randn(shape.with(2, 5), dtype);
      EXPECT_TRUE(reproduces(matmul(turned(a), matmul(a, linalg::lstsq(a, b))), matmul(turned(a), b)));
    }
  }
}

DEVICE_TEST(Linalg, TakesBadlyScaledMatricesForRegular) {
  const GpuArray scales = make({1e-30, 1, 1e30}, {3}), a = make({2, 1, 0, 1, 2, 1, 0, 1, 2}, {3, 3});
  EXPECT_TRUE(holds(linalg::solve(unsqueeze(scales, 1) * a, scales * make({3, 4, 3}, {3})), {3}, {1, 1, 1}, 1e-14));
  EXPECT_TRUE(holds(linalg::lstsq(a * scales, make({3, 4, 3}, {3})) * scales, {3}, {1, 1, 1}, 1e-14));
  const auto [sign, log_abs_det] = linalg::slogdet(stack({identity(400) * 1e10, identity(400) * 0}));
  EXPECT_TRUE(holds(sign, {2}, {1, 0}));
  EXPECT_TRUE(holds(log_abs_det, {2}, {4000 * std::log(10), -inf}, 1e-13));
}

DEVICE_TEST(Linalg, BroadcastsBatchesAndMapsVectors) {
  const GpuArray a = stack({eye(2), 2 * eye(2)}), b = make({2, 4, 6, 8}, {2, 2}, DType::float32);
  EXPECT_TRUE(holds(linalg::solve(a, b), {2, 2, 2}, {2, 4, 6, 8, 1, 2, 3, 4}));
  EXPECT_TRUE(holds(vmap([](const Arrays& in) { return linalg::solve(in[0], in[1]); }, {a, b}), {2, 2}, {2, 4, 3, 4}));
}

DEVICE_TEST(Linalg, HasDerivativesThroughTheLibraries) {
  const GpuArray mix = doubles({10, 10}), b = doubles({10, 2});
  const auto in_few_numbers = [&](const UnaryFunction& function) {
    const auto of_row = [&](const Arrays& in) {
      return function(mix + 6 * identity(10) + outer(sin(mix[0] * in[0][0]), cos(mix[1] + in[0][1])));
    };
    return passed(gradcheck([&](const Arrays& in) { return sum(sin(of_row(in))); }, {doubles({2})}, {.order = 2}));
  };
  EXPECT_TRUE(in_few_numbers([&](const GpuArray& a) { return linalg::solve(a, b); }));
  EXPECT_TRUE(in_few_numbers([&](const GpuArray& a) { return linalg::lstsq(slice(a, 1, 0, 9), b); }));
  EXPECT_TRUE(in_few_numbers([](const GpuArray& a) { return linalg::det(a / 6); }));
  EXPECT_TRUE(in_few_numbers([](const GpuArray& a) { return linalg::cholesky(matmul(a, transpose(a))); }));
  EXPECT_TRUE(in_few_numbers([](const GpuArray& a) { return square(linalg::eigh(a + transpose(a)).vectors); }));
  EXPECT_TRUE(in_few_numbers([](const GpuArray& a) {
    const auto [u, s, vh] = linalg::svd(slice(a, 1, 0, 9));
    return matmul(u * sqrt(s), vh);
  }));
}

DEVICE_TEST(Linalg, DifferentiatesDeterminantsOfSingularMatrices) {
  EXPECT_TRUE(holds(grad(linalg::det, make({1, 2, 3, 6}, {2, 2})), {2, 2}, {6, -3, -2, 1}));
  EXPECT_TRUE(holds(grad(linalg::det, make({0}, {1, 1})), {1, 1}, {1}));
  EXPECT_TRUE(holds(grad(linalg::det, zeros({3, 3})), {3, 3}, Values(9, 0)));
  const GpuArray diagonals = stack({diag(make({2, 3, 4, 0}, {4})), diag(make({2, 3, 0, 0}, {4})), 2 * identity(4)});
  const GpuArray expected = stack({diag(make({0, 0, 0, 24}, {4})), 0 * identity(4), 8 * identity(4)});
  EXPECT_TRUE(near(grad([](const GpuArray& a) { return sum(linalg::det(a)); }, diagonals), expected, 1e-13));
  for (const Index rank : {0, 2, 3}) {
    const GpuArray a = matmul(randint(-2, 3, {4, rank}), randint(-2, 3, {rank, 4})).to(DType::float64);
    EXPECT_TRUE(
        passed(gradcheck([](const Arrays& in) { return linalg::det(in[0]); }, {a}, {.order = on_gpu() ? 1 : 2})))
        << rank;
  }
}

DEVICE_TEST(Linalg, DifferentiatesSingularDeterminantsOfUnevenScale) {
  const GpuArray last = diag(make({0, 0, 0, 1}, {4}));
  EXPECT_TRUE(near(grad(linalg::det, diag(make({1e6, 1, 1e-6, 0}, {4}))), last, 1e-9));
  EXPECT_TRUE(near(grad(linalg::det, diag(make({1e3, 1, 1e-3, 0}, {4}, DType::float32))), last, 1e-3));
  // The second derivative in the two zeros is the product of the others.
  EXPECT_TRUE(holds(hessian(linalg::det, diag(make({1e5, 1e-2, 0, 0}, {4})))[{2, 2, 3, 3}], {}, {1e3}, 1e-10));
}

DEVICE_TEST(Linalg, IgnoresTiesThatTheResultDoesNotDependOn) {
  const auto squares = [](const GpuArray& a) { return sum(square(linalg::eigh(a).values)); };
  EXPECT_TRUE(holds(grad(squares, identity(2)), {2, 2}, {2, 0, 0, 2}));
  const auto of_last = [](const GpuArray& a) {
    const GpuArray vectors = linalg::eigh(a).vectors;
    return vectors[{0, 2}] * vectors[{2, 2}];
  };
  const GpuArray tied = diag(make({1, 1, 3}, {3}));
  EXPECT_TRUE(holds(grad(of_last, tied), {3, 3}, {0, 0, 0.25, 0, 0, 0, 0.25, 0, 0}));
  EXPECT_TRUE(holds(jacobian([&](const GpuArray& a) { return broadcast_to(of_last(a), {10}); }, tied)[0], {3, 3},
                    {0, 0, 0.25, 0, 0, 0, 0.25, 0, 0}));

  // Here the ties hold only to within rounding. Finite differences know nothing of them.
  const GpuArray rotation = linalg::qr(doubles({3, 3})).q,
                 rotated = matmul(matmul(rotation, tied), transpose(rotation));
  const auto projector = [](const Arrays& in) {
    const GpuArray plane = slice(linalg::eigh(in[0] + transpose(in[0])).vectors, 1, 0, 2);
    return matmul(plane, transpose(plane));
  };
  EXPECT_TRUE(passed(gradcheck(projector, {rotated})));
  const auto nearest_rotation = [](const Arrays& in) {
    const auto [u, s, vh] = linalg::svd(in[0]);
    return matmul(u, vh);
  };
  EXPECT_TRUE(passed(gradcheck(nearest_rotation, {rotation})));
  EXPECT_TRUE(passed(gradcheck(nearest_rotation, {vcat({rotation, rotation})})));
  const auto leading = [](const Arrays& in) {
    const auto [u, s, vh] = linalg::svd(in[0]);
    return s[0] * outer(u[{Range(), 0}], vh[0]);
  };
  EXPECT_TRUE(passed(gradcheck(leading, {outer(doubles({4}), doubles({3}))})));
}

DEVICE_TEST(Linalg, GivesNaNWhereTheResultDependsOnATie) {
  const GpuArray weights = make({1, 2, 2, 5}, {2, 2});
  const auto of_first = [&](const GpuArray& a) {
    return square(dot(linalg::eigh(a).vectors[{Range(), 0}], weights[0]));
  };
  EXPECT_TRUE(any(isnan(grad(of_first, identity(2)))).item<bool>());
  const auto of_root = [&](const GpuArray& a) {
    const auto [values, vectors] = linalg::eigh(a);
    return sum(matmul(vectors * sqrt(values), transpose(vectors)) * weights);
  };
  EXPECT_TRUE(any(isnan(grad(of_root, identity(2)))).item<bool>());
}

// An elastic energy's stiffness at rest is of this kind. Its part for shear would be lost in silence.
DEVICE_TEST(Linalg, GivesNaNForTheCurvatureOfTiedValues) {
  const auto of_eigenvalues = [](const GpuArray& a) { return sum(square(linalg::eigh(a).values)); };
  const auto of_stretches = [](const GpuArray& a) { return sum(square(linalg::svd(a).s - 1)); };
  EXPECT_TRUE(any(isnan(hessian(of_eigenvalues, identity(2)))).item<bool>());
  EXPECT_TRUE(any(isnan(hessian(of_stretches, identity(3)))).item<bool>());
  const auto stress = [&](const GpuArray& a) { return grad(of_stretches, a); };
  EXPECT_TRUE(any(isnan(jvp(stress, identity(3), doubles({3, 3})))).item<bool>());
  // That sum is the one of the squared elements, and the next two treat the tied values as one.
  EXPECT_TRUE(holds(hessian(of_eigenvalues, diag(make({1, 2}, {2}))), {2, 2, 2, 2},
                    {2, 0, 0, 0, 0, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0, 2}, 1e-14));
  const auto of_trace = [](const GpuArray& a) { return square(sum(linalg::eigh(a).values)); };
  EXPECT_TRUE(near(hessian(of_trace, identity(2)), 2 * reshape(outer(identity(2), identity(2)), {2, 2, 2, 2}), 1e-14));
  const auto of_largest = [](const GpuArray& a) { return square(linalg::eigh(a).values[2]); };
  EXPECT_TRUE(holds(hessian(of_largest, diag(make({1, 1, 3}, {3})))[{0, 2, 0, 2}], {}, {1.5}, 1e-14));
}

}  // namespace
}  // namespace weft::test
