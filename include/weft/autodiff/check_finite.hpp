#pragma once

#pragma GCC visibility push(default)
namespace weft {

/// What CheckFinite lets pass.
struct CheckFiniteOptions {
  /// Look for NaN alone: for models that mask with -infinity.
  bool allow_infinity = false;
};

/// A scope in which the first op on this thread whose result holds a NaN or an infinity throws a ValueError. The error
/// names the op, whether it was in a backward pass, and the element. Each result is read back, so it is slow.
class [[nodiscard]] CheckFinite {
 public:
  /// Checks from here to the end of the enclosing block.
  [[nodiscard]] explicit CheckFinite(const CheckFiniteOptions& options = {});
  CheckFinite(const CheckFinite&) = delete;
  CheckFinite& operator=(const CheckFinite&) = delete;
  ~CheckFinite();
};

}  // namespace weft
#pragma GCC visibility pop
