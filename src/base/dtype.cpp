#include "weft/base/dtype.hpp"

#include <limits>
#include <ostream>

#include "base/fail.hpp"
#include "weft/base/scalar.hpp"

namespace weft {

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << dtype_name(dtype); }

Index detail::checked_index(std::uint64_t value) {
  if (value > std::numeric_limits<Index>::max()) fail<ValueError>("the value {} does not fit int64", value);
  return static_cast<Index>(value);
}

}  // namespace weft
