// Where in a text file something is wrong.
#pragma once

#include <string>
#include <string_view>

#include "base/fail.hpp"

namespace weft::io {

struct Origin {
  std::string context;       // the op and the path
  bool has_options = false;  // whether the op takes CsvOptions, so that a message may advise one
};

struct Place {
  const Origin& origin;
  Index line;
  std::string_view column = {};

  // Throws a FormatError. The remedy names the CsvOptions that would settle it.
  [[noreturn]] void fail(std::string_view cause, std::string_view remedy = {}) const;
  // Advice to leave out this line, which may be `what`.
  std::string skipping(std::string_view what) const;
};

// A piece of a file, for a message: quoted, short, and without control characters.
std::string shown(std::string_view text);
}  // namespace weft::io
