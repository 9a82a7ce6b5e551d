#pragma once

#include <cstdint>
#include <type_traits>

#include "weft/base/dtype.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {

Index checked_index(std::uint64_t value);  // ValueError beyond int64

template <class To, class From>
To widen(From value) {
  if constexpr (std::is_unsigned_v<From> && sizeof(From) == sizeof(Index)) {
    return checked_index(value);
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace detail

/// A C++ number that remembers whether it was a bool, an integer or a float.
class Scalar {
 public:
  /// ValueError for an unsigned integer beyond int64.
  template <class T, std::enable_if_t<std::is_arithmetic_v<T>, int> = 0>
  Scalar(T value) : real_(static_cast<double>(value)) {
    if constexpr (std::is_integral_v<T>) {
      dtype_ = std::is_same_v<T, bool> ? DType::boolean : DType::int64;
      integer_ = detail::widen<Index>(value);
    }
  }

  /// boolean, int64 or float64.
  DType dtype() const { return dtype_; }
  /// The value converted to T.
  template <class T>
  T as() const {
    return dtype_ == DType::float64 ? static_cast<T>(real_) : static_cast<T>(integer_);
  }

 private:
  DType dtype_ = DType::float64;
  Index integer_ = 0;
  double real_;
};

}  // namespace weft
#pragma GCC visibility pop
