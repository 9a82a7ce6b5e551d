// The functions of <cmath>, for packs.
#if defined(WEFT_MATH_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_MATH_INL
#undef WEFT_MATH_INL
#else
#define WEFT_MATH_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>

#include "kernels/cpu/simd/pack-inl.hpp"
#include "kernels/element_functions.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {

// From the highest power down.
template <class D, class... Coefficients>
HWY_INLINE Pack<D> polynomial(Pack<D> x, hn::TFromD<D> highest, Coefficients... lower) {
  Pack<D> total = highest;
  ((total = multiply_add<D>(total, x, lower)), ...);
  return total;
}

// Highway's functions are exact to a few ULP on a stated range. These extend them to every input.

template <class D>
HWY_INLINE Pack<D> sqrt(Pack<D> x) {
  return hn::Sqrt(x.v);
}

template <class D>
HWY_INLINE Pack<D> exp(Pack<D> x) {
  const Pack<D> overflows = sizeof(hn::TFromD<D>) == 4 ? 90 : 711;
  return where(is_nan(x), x, hn::Exp(D(), hn::Min(x.v, overflows.v)));
}

#if HWY_TARGET <= HWY_AVX2
// x times 2 to a whole power. Without AVX-512's instruction it takes two factors, so that each is a normal float.
HWY_INLINE Wide<float> scaled(Wide<float> x, Wide<float> power) {
#if HWY_TARGET <= HWY_AVX3
  return decltype(x.v){_mm512_maskz_scalef_ps(0xFFFF, x.v.raw, power.v.raw)};
#else
  const Wide<float>::Tag floats;
  const hn::RebindToSigned<Wide<float>::Tag> integers;
  const auto exponents =
      hn::Add(hn::Vec<decltype(integers)>{_mm256_cvtps_epi32(power.v.raw)}, hn::Set(integers, 2 * 127));
  const auto half = hn::ShiftRight<1>(exponents);
  return x * Wide<float>(hn::BitCast(floats, hn::ShiftLeft<23>(half))) *
         Wide<float>(hn::BitCast(floats, hn::ShiftLeft<23>(hn::Sub(exponents, half))));
#endif
}

// On x86, min and max pass a NaN on from their second operand. The polynomial is a minimax fit, with a relative error
// under 1e-8.
HWY_INLINE Wide<float> exp(Wide<float> x) {
  using P = Wide<float>;
  x = hn::Min(P(90).v, hn::Max(P(-110).v, x.v));
  const P power = hn::Round((x * 1.44269504F).v);
  const P rest = multiply_add<P::Tag>(power, 2.12194440e-4F, multiply_add<P::Tag>(power, -0.693359375F, x));
  return scaled(polynomial(rest, 0.00138145592F, 0.00836872127F, 0.0416683889F, 0.166665206F, 0.499999934F, 1, 1),
                power);
}
#endif

template <class D>
HWY_INLINE Pack<D> expm1(Pack<D> x) {
  const Pack<D> overflows = sizeof(hn::TFromD<D>) == 4 ? 90 : 711;
  return where(is_nan(x), x, hn::Expm1(D(), hn::Min(x.v, overflows.v)));
}

template <class D>
HWY_INLINE Pack<D> log(Pack<D> x) {
  using T = hn::TFromD<D>;
  const Pack<D> of_positive = where(x == infinity<T>, x, hn::Log(D(), x.v));
  return where(x > 0, of_positive, where(x == 0, -infinity<T>, std::numeric_limits<T>::quiet_NaN()));
}

template <class D>
HWY_INLINE Pack<D> any_log1p(Pack<D> x) {
  // The quotient undoes the rounding of 1 + x.
  const Pack<D> sum = 1 + x;
  return where(sum == 1, x, where(sum == infinity<hn::TFromD<D>>, x, log(sum) * (x / (sum - 1))));
}

// softplus and the losses on logits need only x from 0 to 1. There, a minimax fit of log1p(x) / x has a relative error
// under 5e-8, and no division.
template <class D>
HWY_INLINE Pack<D> log1p(Pack<D> x) {
  if constexpr (sizeof(hn::TFromD<D>) == 8) {
    return any_log1p(x);
  } else {
    const Pack<D> fit = multiply_add(x * x,
                                     polynomial(x, 0.00536481664F, -0.0300657637F, 0.0792044923F, -0.137537986F,
                                                0.191536531F, -0.248571634F, 0.33321324F, -0.499996483F),
                                     x);
    const Lanes<D> is_fitted{hn::And((x >= 0).mask, (x <= 1).mask)};
    return HWY_LIKELY(hn::AllTrue(D(), is_fitted.mask)) ? fit : where(is_fitted, fit, any_log1p(x));
  }
}

template <class D>
HWY_INLINE Pack<D> floor(Pack<D> x) {
  return hn::Floor(x.v);
}

template <class D>
HWY_INLINE Pack<D> ceil(Pack<D> x) {
  return hn::Ceil(x.v);
}

template <class D>
HWY_INLINE Pack<D> tanh(Pack<D> x) {
  return where(is_nan(x), x, hn::Tanh(D(), x.v));
}

// The C library's function, on one lane after another.
template <class Function, class D, class... More>
HWY_INLINE Pack<D> each_lane(Function function, Pack<D> x, More... more) {
  auto values = x.values();
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = function(values[i], more.values()[i]...);
  return Pack<D>::load(values.data());
}

template <class D>
HWY_INLINE Pack<D> rint(Pack<D> x) {
  if constexpr (HWY_TARGET <= HWY_AVX2) return hn::Round(x.v);
  return each_lane([](auto lane) { return std::rint(lane); }, x);
}

// What Highway lacks comes from SLEEF, for whole registers of AVX2 and AVX-512. Its header would declare them only if
// the whole file were compiled for one of those.
#if HWY_TARGET <= HWY_AVX2
#if HWY_TARGET <= HWY_AVX3
#define WEFT_SLEEF_float(name, ulps) Sleef_##name##f16_##ulps##avx512f
#define WEFT_SLEEF_double(name, ulps) Sleef_##name##d8_##ulps##avx512f
#else
#define WEFT_SLEEF_float(name, ulps) Sleef_##name##f8_##ulps##avx2
#define WEFT_SLEEF_double(name, ulps) Sleef_##name##d4_##ulps##avx2
#endif
template <class T>
using Register = decltype(Wide<T>::v.raw);
#define WEFT_UNARY(T, own, name, ulps)                            \
  extern "C" Register<T> WEFT_SLEEF_##T(name, ulps)(Register<T>); \
  HWY_INLINE Wide<T> own(Wide<T> x) { return decltype(x.v){WEFT_SLEEF_##T(name, ulps)(x.v.raw)}; }
#define WEFT_BINARY(T, own, name, ulps)                                        \
  extern "C" Register<T> WEFT_SLEEF_##T(name, ulps)(Register<T>, Register<T>); \
  HWY_INLINE Wide<T> own(Wide<T> a, Wide<T> b) { return decltype(a.v){WEFT_SLEEF_##T(name, ulps)(a.v.raw, b.v.raw)}; }
#else
#define WEFT_UNARY(T, own, name, ulps)                          \
  HWY_INLINE Wide<T> own(Wide<T> x) {                           \
    return each_lane([](T lane) { return fn::name(lane); }, x); \
  }
#define WEFT_BINARY(T, own, name, ulps)                               \
  HWY_INLINE Wide<T> own(Wide<T> a, Wide<T> b) {                      \
    return each_lane([](T x, T y) { return std::name(x, y); }, a, b); \
  }
#endif
#define WEFT_LIBRARY(T)                    \
  WEFT_UNARY(T, tan, tan, u35)             \
  WEFT_UNARY(T, asin, asin, u35)           \
  WEFT_UNARY(T, acos, acos, u35)           \
  WEFT_UNARY(T, atan, atan, u35)           \
  WEFT_UNARY(T, log2, log2, u35)           \
  WEFT_UNARY(T, log10, log10, u10)         \
  WEFT_UNARY(T, usual_lgamma, lgamma, u10) \
  WEFT_BINARY(T, atan2, atan2, u35)        \
  WEFT_BINARY(T, any_hypot, hypot, u05)    \
  WEFT_BINARY(T, any_power, pow, u10)
WEFT_LIBRARY(float)
WEFT_LIBRARY(double)
#undef WEFT_LIBRARY
#undef WEFT_UNARY
#undef WEFT_BINARY
#undef WEFT_SLEEF_float
#undef WEFT_SLEEF_double

// Where no square can leave the range of a float, the formula is several times as fast as the library.
template <class D>
HWY_INLINE Pack<D> hypot(Pack<D> a, Pack<D> b) {
  const Pack<D> squares = multiply_add(a, a, b * b);
  const auto is_safe = hn::And((squares > 1e-30).mask, (squares < 1e30).mask);
  return HWY_LIKELY(hn::AllTrue(D(), is_safe)) ? sqrt(squares)
                                               : where(Lanes<D>{is_safe}, sqrt(squares), any_hypot(a, b));
}

// While the quotient is a small whole number, one fused step gives the exact rest. That quotient may have been rounded
// up by 1, which a rest of the wrong sign shows.
template <class D>
HWY_INLINE Pack<D> fmod(Pack<D> a, Pack<D> b) {
  const Pack<D> size = hn::Abs(a.v), divisor = hn::Abs(b.v), quotient = floor(size / divisor);
  const auto is_safe = hn::And((quotient < 1 << 22).mask, (divisor < infinity<hn::TFromD<D>>).mask);
  if (HWY_TARGET > HWY_AVX2 || !hn::AllTrue(D(), is_safe))
    return each_lane([](auto x, auto y) { return std::fmod(x, y); }, a, b);
  const Pack<D> rest = multiply_add(-quotient, divisor, size);
  return hn::CopySign(where(rest < 0, multiply_add(1 - quotient, divisor, size), rest).v, a.v);
}

// `usual` where x is positive and far from the ends of the range, and elsewhere `exact` of each lane.
template <class D, class Exact>
HWY_INLINE Pack<D> where_usual(Pack<D> x, Pack<D> usual, Exact exact) {
  const Lanes<D> is_usual{hn::And((x > 1e-30).mask, (x < 1e30).mask)};
  if (HWY_LIKELY(hn::AllTrue(D(), is_usual.mask))) return usual;
  return where(is_usual, usual, each_lane(exact, where(is_usual, 1e30, x)));
}

template <class D>
HWY_INLINE Pack<D> lgamma(Pack<D> x) {
  return where_usual(x, usual_lgamma(x), [](auto lane) { return fn::lgamma(lane); });
}

// As fn::polygamma of order 0, in double. The ten steps of its recurrence share five divisions.
template <class D>
HWY_INLINE Pack<D> usual_digamma(Pack<D> all) {
  using P = Wide<double>;
  const auto values = all.values();
  std::array<double, std::max(Pack<D>::lanes, P::lanes)> results;
  for (Index i = 0; i < Pack<D>::lanes; i += P::lanes) {
    const P x = load_widened(&values[i], Pack<D>::lanes - i), inverse = 1 / (x + 10), square = inverse * inverse;
    P steps = 0;
    for (int k = 0; k < 5; ++k) steps = steps + (2 * x + 9) / ((x + k) * (x + (9 - k)));
    const P series =
        polynomial(square, 1.0 / 12, -691.0 / 32760, 1.0 / 132, -1.0 / 240, 1.0 / 252, -1.0 / 120, 1.0 / 12);
    (log(x + 10) - inverse / 2 - square * series - steps).store(&results[i]);
  }
  std::array<hn::TFromD<D>, Pack<D>::lanes> rounded;
  std::copy_n(results.begin(), rounded.size(), rounded.begin());
  return Pack<D>::load(rounded.data());
}

template <class D, class Order>
HWY_INLINE Pack<D> polygamma(Pack<D> x, Order of_order) {
  const Pack<D> order = of_order;
  if (hn::AllTrue(D(), (order == 0).mask))
    return where_usual(x, usual_digamma(x), [](auto lane) { return fn::polygamma(lane, decltype(lane){0}); });
  return each_lane([](auto lane, auto its_order) { return fn::polygamma(lane, its_order); }, x, order);
}

// A pack with one common exponent takes products or a root. Squares and cubes are the most common.
template <class D>
HWY_INLINE Pack<D> pow(Pack<D> a, Pack<D> b) {
  using T = hn::TFromD<D>;
  if (hn::AllTrue(D(), (b == 2).mask)) return a * a;
  if (hn::AllTrue(D(), (b == 3).mask)) return a * a * a;
  const T exponent = hn::GetLane(b.v), size = std::abs(exponent);
  if (!hn::AllTrue(D(), (b == exponent).mask)) return any_power(a, b);
  if (size == T{0.5}) {
    const Pack<D> root = where(a == -infinity<T>, infinity<T>, sqrt(a + 0));  // the sum turns -0 into 0
    return exponent > 0 ? root : 1 / root;
  }
  if (size != 1 && size != 2 && size != 3) return any_power(a, b);
  const Pack<D> base = exponent > 0 ? a : 1 / a;
  return size == 1 ? base : size == 2 ? base * base : base * base * base;
}

// gelu needs erf and erfc to be several times as fast as SLEEF's. These polynomials fit erf(x) / x up to 1, and
// erfc(x) * exp(x * x) / t until erfc vanishes, to within the rounding of the type.
HWY_INLINE Wide<float> erf_over_x(Wide<float> square) {
  return polynomial(square, 7.85369054e-05F, -0.000801014803F, 0.00518832319F, -0.0268538099F, 0.112835851F,
                    -0.376126258F, 1.12837917F);
}
HWY_INLINE Wide<double> erf_over_x(Wide<double> square) {
  return polynomial(square, -7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07,
                    1.6447424703317362e-06, -1.492473690741966e-05, 0.00012055294904839707, -0.0008548325975389692,
                    0.0052239776071164225, -0.02686617064323777, 0.11283791670945006, -0.37612638903183543,
                    1.1283791670955126);
}
HWY_INLINE Wide<float> erfcx(Wide<float> x) {
  const Wide<float> t = 1 / (1 + 0.4F * x);
  return t * polynomial(t, 0.0414346154F, -0.141210897F, 0.08584867F, 0.0858125749F, 0.081258849F, 0.192746331F,
                        0.202054862F, 0.226419421F, 0.225635635F);
}
HWY_INLINE Wide<double> erfcx(Wide<double> x) {
  const Wide<double> t = 4 / (4 + x);
  return t * polynomial(t - 0.5, -0.0016889692707291954, -0.0010400406313766139, 0.006888451995663663,
                        0.003085832098596158, -0.013558400042246954, -0.011841279994445873, 0.019186796319214123,
                        0.03865464405879237, -0.0037191003292942953, -0.09053077860208229, -0.11649364294921805,
                        0.035962886406307036, 0.3911715661104483, 0.8438417016764806, 1.2221042384909024,
                        1.392087498017471, 1.3234063515124592, 1.0817076626256268, 0.7732087022652354,
                        0.48827436454044315, 0.27399891525012277);
}

template <class D>
HWY_INLINE Pack<D> erfc(Pack<D> x) {
  const Pack<D> tail = exp(-(x * x)) * erfcx(Pack<D>(hn::Abs(x.v)));
  return where(x < 0, 2 - tail, tail);
}

template <class D>
HWY_INLINE Pack<D> erf(Pack<D> x) {
  const Pack<D> far = 1 - exp(-(x * x)) * erfcx(Pack<D>(hn::Abs(x.v)));
  return where(x * x < 1, x * erf_over_x(x * x), hn::CopySign(far.v, x.v));
}

// `fast` where x is within Highway's range for sin and cos, else `exact`.
template <class D, class Function>
HWY_INLINE Pack<D> mend_large_angles(Pack<D> x, Pack<D> fast, Function exact) {
  const Lanes<D> in_range = Pack<D>(hn::Abs(x.v)) <= 39000;
  return HWY_LIKELY(hn::AllTrue(D(), in_range.mask)) ? fast : where(in_range, fast, each_lane(exact, x));
}

template <class D>
HWY_INLINE Pack<D> sin(Pack<D> x) {
  return mend_large_angles<D>(x, hn::Sin(D(), x.v), [](auto lane) { return std::sin(lane); });
}

template <class D>
HWY_INLINE Pack<D> cos(Pack<D> x) {
  return mend_large_angles<D>(x, hn::Cos(D(), x.v), [](auto lane) { return std::cos(lane); });
}

}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
