#include "io/stored_types.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace weft::io {
namespace {

// Stored types that C++ lacks. A stored bool may be any byte.
enum class Bool : std::uint8_t {};
enum class Half : std::uint16_t {};
enum class BFloat : std::uint16_t {};

template <class Stored>
Stored value_of(Stored stored) {
  return stored;
}

bool value_of(Bool stored) { return stored != Bool{0}; }

float value_of(Half stored) {
  const auto bits = static_cast<std::uint32_t>(stored), exponent = (bits >> 10) & 31, fraction = bits & 1023;
  const std::uint32_t wide_exponent = exponent == 31 ? 255 : exponent - 15 + 127;
  const float size = exponent == 0 ? static_cast<float>(fraction) * 0x1p-24F
                                   : std::bit_cast<float>(wide_exponent << 23 | fraction << 13);
  return (bits >> 15) != 0 ? -size : size;
}

float value_of(BFloat stored) { return std::bit_cast<float>(static_cast<std::uint32_t>(stored) << 16); }

template <class Stored>
constexpr StoredType stored_type(std::string_view code, std::string_view tag) {
  using Value = decltype(value_of(Stored()));
  const auto widen = [](const std::byte* from, Index count, void* to) {
    for (Index i = 0; i < count; ++i) {
      Stored stored;
      std::memcpy(&stored, from + i * sizeof(Stored), sizeof(Stored));
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number
      static_cast<detail::Element<Value>*>(to)[i] = static_cast<detail::Element<Value>>(value_of(stored));
    }
  };
  return {code, tag, sizeof(Stored), dtype_of<Value>(), widen};
}

// The first six are in the order of DType.
constexpr std::array stored_types = {stored_type<Bool>("b1", "BOOL"),         stored_type<std::uint8_t>("u1", "U8"),
                                     stored_type<std::int32_t>("i4", "I32"),  stored_type<std::int64_t>("i8", "I64"),
                                     stored_type<float>("f4", "F32"),         stored_type<double>("f8", "F64"),
                                     stored_type<std::int8_t>("i1", "I8"),    stored_type<std::int16_t>("i2", "I16"),
                                     stored_type<std::uint16_t>("u2", "U16"), stored_type<std::uint32_t>("u4", "U32"),
                                     stored_type<std::uint64_t>("u8", "U64"), stored_type<Half>("f2", "F16"),
                                     stored_type<BFloat>("", "BF16")};

}  // namespace

const StoredType* find_stored_type(std::string_view StoredType::*naming, std::string_view name) {
  const auto found = std::find_if(stored_types.begin(), stored_types.end(),
                                  [&](const StoredType& type) { return type.*naming == name; });
  return name.empty() || found == stored_types.end() ? nullptr : &*found;
}

const StoredType& stored_type_for(DType dtype) { return stored_types.at(static_cast<std::size_t>(dtype)); }

}  // namespace weft::io
