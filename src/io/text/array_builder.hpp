// An array that grows as a file's numbers arrive, so that a header's claim allocates nothing.
#pragma once

#include <cstddef>
#include <vector>

#include "io/text/numbers.hpp"

namespace weft::io {

// Whether a number in plain digits may be rounded to a float: only where the format says that it is a real one.
enum class Integers { exact, rounded };

class ArrayBuilder {
 public:
  explicit ArrayBuilder(DType dtype, Integers integers = Integers::exact) : dtype_(dtype), integers_(integers) {}

  // FormatError if the dtype does not hold the number.
  void add(const Number& number, const Place& place);
  Index size() const { return std::ssize(bytes_) / element_size(dtype_); }
  GpuArray finish(const Shape& shape, Device device) const;

 private:
  DType dtype_;
  Integers integers_;
  std::vector<std::byte> bytes_;
};

}  // namespace weft::io
