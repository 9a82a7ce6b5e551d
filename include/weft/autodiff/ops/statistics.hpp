// Further reductions, with the same forms as those of reductions.hpp.
#pragma once

#include "weft/autodiff/ops/reductions.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Booleans and integers give int64. An empty axis gives 1. Zeros need no special care in the gradient.
GpuArray prod(const GpuArray& x);
GpuArray prod(const GpuArray& x, int axis, bool keepdims = false);
GpuArray prod(const GpuArray& x, const Axes& axes, bool keepdims = false);
GpuArray prod(const GpuArray& x, std::initializer_list<int> axes, bool keepdims = false);
template <class T, detail::NotAnAxis<T> = 0>
GpuArray prod(const GpuArray&, T, bool = false) = delete;
template <class T, detail::NotKeepdims<T> = 0>
GpuArray prod(const GpuArray&, int, T) = delete;

/// The sum of squared deviations over count - ddof. As in NumPy, ddof is 0 unless given; PyTorch's default is 1.
GpuArray var(const GpuArray& x);
GpuArray var(const GpuArray& x, int axis, bool keepdims = false, int ddof = 0);
GpuArray var(const GpuArray& x, const Axes& axes, bool keepdims = false, int ddof = 0);
GpuArray var(const GpuArray& x, std::initializer_list<int> axes, bool keepdims = false, int ddof = 0);
template <class T, detail::NotAnAxis<T> = 0>
GpuArray var(const GpuArray&, T, bool = false) = delete;
template <class Over = std::initializer_list<int>, class T, detail::NotKeepdims<T> = 0>
GpuArray var(const GpuArray&, const Over&, T, int = 0) = delete;

/// The square root of var. Where it is 0, so is its gradient.
/// Write weft::std in full: on its own, the name is the standard library's namespace.
GpuArray std(const GpuArray& x);
GpuArray std(const GpuArray& x, int axis, bool keepdims = false, int ddof = 0);
GpuArray std(const GpuArray& x, const Axes& axes, bool keepdims = false, int ddof = 0);
GpuArray std(const GpuArray& x, std::initializer_list<int> axes, bool keepdims = false, int ddof = 0);
template <class T, detail::NotAnAxis<T> = 0>
GpuArray std(const GpuArray&, T, bool = false) = delete;
template <class Over = std::initializer_list<int>, class T, detail::NotKeepdims<T> = 0>
GpuArray std(const GpuArray&, const Over&, T, int = 0) = delete;

/// The p-norm of the elements as one vector, for p of at least 1 or infinite. Where it is 0, so is its gradient.
/// Unlike in NumPy and PyTorch, the 1 of norm(x, 1) is an axis.
GpuArray norm(const GpuArray& x);
GpuArray norm(const GpuArray& x, int axis, bool keepdims = false, double p = 2);
GpuArray norm(const GpuArray& x, const Axes& axes, bool keepdims = false, double p = 2);
GpuArray norm(const GpuArray& x, std::initializer_list<int> axes, bool keepdims = false, double p = 2);
template <class T, detail::NotAnAxis<T> = 0>
GpuArray norm(const GpuArray&, T, bool = false) = delete;
template <class Over = std::initializer_list<int>, class T, detail::NotKeepdims<T> = 0>
GpuArray norm(const GpuArray&, const Over&, T, double = 0) = delete;

/// Whether some element is not zero, as a boolean array. An empty axis gives false.
GpuArray any(const GpuArray& x);
GpuArray any(const GpuArray& x, int axis, bool keepdims = false);
GpuArray any(const GpuArray& x, const Axes& axes, bool keepdims = false);
GpuArray any(const GpuArray& x, std::initializer_list<int> axes, bool keepdims = false);
template <class T, detail::NotAnAxis<T> = 0>
GpuArray any(const GpuArray&, T, bool = false) = delete;
template <class T, detail::NotKeepdims<T> = 0>
GpuArray any(const GpuArray&, int, T) = delete;

/// Whether no element is zero, as a boolean array. An empty axis gives true.
GpuArray all(const GpuArray& x);
GpuArray all(const GpuArray& x, int axis, bool keepdims = false);
GpuArray all(const GpuArray& x, const Axes& axes, bool keepdims = false);
GpuArray all(const GpuArray& x, std::initializer_list<int> axes, bool keepdims = false);
template <class T, detail::NotAnAxis<T> = 0>
GpuArray all(const GpuArray&, T, bool = false) = delete;
template <class T, detail::NotKeepdims<T> = 0>
GpuArray all(const GpuArray&, int, T) = delete;

}  // namespace weft
#pragma GCC visibility pop
