// The errors that Weft throws. A message gives the op, the rule that was broken and the values that broke it.
#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace weft {

/// The base of every error that Weft throws.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};
/// A wrong rank, extent or axis.
struct ShapeError : Error {
  using Error::Error;
};
/// An index or node id out of range.
struct IndexError : Error {
  using Error::Error;
};
/// A dtype that the op does not take.
struct DTypeError : Error {
  using Error::Error;
};
/// Any other bad argument.
struct ValueError : Error {
  using Error::Error;
};
/// A missing field, feature or weight.
struct KeyError : Error {
  using Error::Error;
};
/// A misuse of a tape or of its gradients.
struct TapeError : Error {
  using Error::Error;
};
/// A file that cannot be opened, read or written.
struct IoError : Error {
  using Error::Error;
};
/// A file whose content is wrong.
struct FormatError : Error {
  using Error::Error;
};
/// Operands on different devices, or a device that is missing or has failed.
struct DeviceError : Error {
  using Error::Error;
};
/// An allocation that failed. The library stays usable.
struct OutOfMemory : Error {
  using Error::Error;
};

}  // namespace weft
#pragma GCC visibility pop
