// Arrays of doubles on the host, from which tests compute expected values and make inputs.
#pragma once

#include <array>
#include <functional>
#include <random>
#include <vector>

#include "support/arrays.hpp"

namespace weft::test {

// One coordinate for each axis.
using Position = Shape;

struct Host {
  Shape shape;
  Values values;

  // The element at `position`, after broadcasting to its rank.
  double at(const Position& position) const;
  Index index_at(const Position& position) const { return static_cast<Index>(at(position)); }
};
using Hosts = std::vector<Host>;

Host on_host(const GpuArray& array);
testing::AssertionResult matches(const GpuArray& actual, const Host& expected, double tolerance = 0);

// The array whose elements are element(position).
Host tabulate(const Shape& shape, const std::function<double(const Position&)>& element);
Shape broadcast(const Shape& a, const Shape& b);
Host map(Host x, const std::function<double(double)>& function);
Host map(const Host& a, const Host& b, double (*function)(double, double));

// Sends each element of `x` to a slot of the result, and folds what each slot got, in row-major order.
using Fold = double (*)(const Values&);
Host fold_into(const Shape& shape, const Host& x, const std::function<Position(const Position&)>& slot, Fold fold);
Host fold_axes(const Host& x, const Axes& axes, bool keepdims, Fold fold);
// Replaces each line of elements along `axis`.
Host map_lines(Host x, int axis, Values (*function)(const Values&));

double sum_of(const Values& values);
double mean_of(const Values& values);
inline double mean_or_zero(const Values& values) { return values.empty() ? 0 : mean_of(values); }
// NaN wins, and no values give 0.
double max_of(const Values& values);
double min_of(const Values& values);
double logsumexp_of(const Values& values);
Values softmax_of(const Values& values);

// How an input lies in its storage.
enum class Layout { dense, transposed, sliced, reversed, broadcast };
inline constexpr std::array all_layouts{Layout::dense, Layout::transposed, Layout::sliced, Layout::reversed,
                                        Layout::broadcast};
std::ostream& operator<<(std::ostream& out, Layout layout);

// `x` as that layout can hold it: a broadcast array repeats its first row.
Host fitted(const Host& x, Layout layout);
// fitted(x, layout) as a view of a new array on the default device.
GpuArray laid_out(const Host& x, DType dtype, Layout layout = Layout::dense);

// Random numbers that owe nothing to the library's.
class Dice {
 public:
  explicit Dice(unsigned seed = 1) : engine_(seed) {}
  // From `low` up to and with `high`.
  Index between(Index low, Index high);
  // Whole numbers from `low` up to and with `high`.
  Host integers(const Shape& shape, Index low, Index high);
  // Values of `dtype` within 2 of zero, or 4 for integers. Floats are multiples of a power of two that is coarse enough
  // for their sums to be exact in any order.
  Host numbers(const Shape& shape, DType dtype);

 private:
  std::mt19937_64 engine_;
};

}  // namespace weft::test
