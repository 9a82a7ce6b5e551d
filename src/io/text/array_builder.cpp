#include "io/text/array_builder.hpp"

#include <cmath>
#include <cstdint>

#include "weft/array/creation.hpp"

namespace weft::io {

template <class T>
void ArrayBuilder::append(T element) {
  const auto* first = reinterpret_cast<const std::byte*>(&element);
  for (std::size_t i = 0; i < sizeof(T); ++i) bytes_.push_back(first[i]);
}

template <class T>
bool ArrayBuilder::add_integer(const Number& number, Index least, Index most) {
  if (!number.integer || *number.integer < least || *number.integer > most) return false;
  append(static_cast<T>(*number.integer));
  return true;
}

template <class T>
bool ArrayBuilder::add_float(const Number& number) {
  const auto element = static_cast<T>(number.real);
  if (std::isinf(element) && !std::isinf(number.real)) return false;
  if (number.is_in_digits && integers_ == Integers::exact) {
    if (!number.integer || element >= 0x1p63 || static_cast<Index>(element) != *number.integer) return false;
  }
  append(element);
  return true;
}

void ArrayBuilder::add(const Number& number, const Place& place) {
  const auto added = [&] {
    switch (dtype_) {
      case DType::boolean:
        return add_integer<std::uint8_t>(number, 0, 1);
      case DType::uint8:
        return add_integer<std::uint8_t>(number, 0, UINT8_MAX);
      case DType::int32:
        return add_integer<std::int32_t>(number, INT32_MIN, INT32_MAX);
      case DType::int64:
        return add_integer<Index>(number, INT64_MIN, INT64_MAX);
      case DType::float32:
        return add_float<float>(number);
      default:
        return add_float<double>(number);
    }
  };
  if (added()) return;
  if (number.is_in_digits && !number.integer) place.fail(shown(number.text) + " does not fit int64");
  if (std::isnan(number.real)) place.fail(fmt::format("the value is missing, and {} has no NaN", dtype_));
  place.fail(fmt::format("{} does not hold {} exactly; it needs the dtype {}", dtype_, shown(number.text),
                         number.integer ? DType::int64 : DType::float64));
}

GpuArray ArrayBuilder::finish(const Shape& shape, Device device) const {
  return detail::from_host(bytes_.data(), size(), dtype_, shape, device);
}

}  // namespace weft::io
