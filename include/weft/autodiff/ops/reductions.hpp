// Reductions over all axes, one axis or a list of axes. An empty list reduces nothing.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "weft/array/gpu_array.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

// Keeps max(x, 0.0) and sum(x, true) from compiling.
template <class T>
using NotAnAxis = std::enable_if_t<std::is_floating_point_v<T> || std::is_same_v<T, bool>, int>;
// Keeps mean(x, 2, 3) and norm(x, {0, 1}, 1.0, true) from taking their third argument for keepdims.
template <class T>
using NotKeepdims = std::enable_if_t<!std::is_same_v<T, bool>, int>;

}  // namespace detail

/// Booleans and integers add up to int64. An empty axis gives 0.
GpuArray sum(const GpuArray& x);
GpuArray sum(const GpuArray& x, int axis, bool keepdims = false);
GpuArray sum(const GpuArray& x, const Axes& axes, bool keepdims = false);
GpuArray sum(const GpuArray& x, std::initializer_list<int> axes, bool keepdims = false);
template <class T, detail::NotAnAxis<T> = 0>
GpuArray sum(const GpuArray&, T, bool = false) = delete;
template <class T, detail::NotKeepdims<T> = 0>
GpuArray sum(const GpuArray&, int, T) = delete;

/// Booleans and integers give float32. An empty axis gives NaN.
GpuArray mean(const GpuArray& x);
GpuArray mean(const GpuArray& x, int axis, bool keepdims = false);
GpuArray mean(const GpuArray& x, const Axes& axes, bool keepdims = false);
GpuArray mean(const GpuArray& x, std::initializer_list<int> axes, bool keepdims = false);
template <class T, detail::NotAnAxis<T> = 0>
GpuArray mean(const GpuArray&, T, bool = false) = delete;
template <class T, detail::NotKeepdims<T> = 0>
GpuArray mean(const GpuArray&, int, T) = delete;

/// NaN wins, and ties share the gradient. An empty axis is a ShapeError.
GpuArray max(const GpuArray& x);
GpuArray max(const GpuArray& x, int axis, bool keepdims = false);
GpuArray max(const GpuArray& x, const Axes& axes, bool keepdims = false);
GpuArray max(const GpuArray& x, std::initializer_list<int> axes, bool keepdims = false);
template <class T, detail::NotAnAxis<T> = 0>
GpuArray max(const GpuArray&, T, bool = false) = delete;
template <class T, detail::NotKeepdims<T> = 0>
GpuArray max(const GpuArray&, int, T) = delete;

/// The smallest element, with NaN, ties and empty axes as in max. For that of two arrays, see minimum.
GpuArray min(const GpuArray& x);
GpuArray min(const GpuArray& x, int axis, bool keepdims = false);
GpuArray min(const GpuArray& x, const Axes& axes, bool keepdims = false);
GpuArray min(const GpuArray& x, std::initializer_list<int> axes, bool keepdims = false);
template <class T, detail::NotAnAxis<T> = 0>
GpuArray min(const GpuArray&, T, bool = false) = delete;
template <class T, detail::NotKeepdims<T> = 0>
GpuArray min(const GpuArray&, int, T) = delete;

/// log(sum(exp(x))) without overflow. Where all is -infinity it is -infinity, with a gradient of zero.
GpuArray logsumexp(const GpuArray& x);
GpuArray logsumexp(const GpuArray& x, int axis, bool keepdims = false);
GpuArray logsumexp(const GpuArray& x, const Axes& axes, bool keepdims = false);
GpuArray logsumexp(const GpuArray& x, std::initializer_list<int> axes, bool keepdims = false);
template <class T, detail::NotAnAxis<T> = 0>
GpuArray logsumexp(const GpuArray&, T, bool = false) = delete;
template <class T, detail::NotKeepdims<T> = 0>
GpuArray logsumexp(const GpuArray&, int, T) = delete;

/// argmax and argmin give the int64 position of the first extreme along `axis`, or of the first NaN.
GpuArray argmax(const GpuArray& x, int axis, bool keepdims = false);
GpuArray argmin(const GpuArray& x, int axis, bool keepdims = false);
/// argmax and argmin of the flattened array.
GpuArray argmax(const GpuArray& x);
GpuArray argmin(const GpuArray& x);
/// The running sums along `axis`. Booleans and integers give int64.
GpuArray cumsum(const GpuArray& x, int axis);

}  // namespace weft
#pragma GCC visibility pop
