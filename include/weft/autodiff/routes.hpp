// The ways in which an op can run, and the report of which were taken.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "weft/base/dtype.hpp"

#pragma GCC visibility push(default)
namespace weft {
namespace detail {
class OpCall;
}

/// By a kernel of its own (or as a view), as a composition of simpler ops, or by a round trip through the host.
/// No built-in op takes the last.
enum class Route { kernel, composed, host };

/// A scope in which this thread runs every op that has a composed definition through that definition.
class [[nodiscard]] Composed {
 public:
  /// It holds from here to the end of the enclosing block.
  [[nodiscard]] Composed();
  Composed(const Composed&) = delete;
  Composed& operator=(const Composed&) = delete;
  ~Composed();
};

/// One row of a Profile.
struct OpCalls {
  /// The name of the op, as in its errors, and the route that these calls took.
  std::string op;
  Route route = Route::kernel;
  /// How often the op took that route.
  Index calls = 0;
  /// The wall-clock time of all those calls, without that of the ops that they called, which have rows of their own.
  double seconds = 0;
};

/// Counts and times this thread's ops while it lives, and their derivatives as "OP backward" and "OP jvp". The ops
/// within a derivative are not counted again. To time them, it waits for the GPU after each.
class Profile {
 public:
  /// Starts counting, from zero.
  Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile();

  /// One row for each op and route, the slowest first.
  std::vector<OpCalls> rows() const;
  /// How often an op, such as "cat" or "cat backward", took a route: 0 for a name that was never seen.
  Index calls(const std::string& op, Route route) const;

 private:
  friend class detail::OpCall;
  std::vector<OpCalls> rows_;
};

/// Prints the rows as a table.
std::ostream& operator<<(std::ostream& out, const Profile& profile);

}  // namespace weft
#pragma GCC visibility pop
