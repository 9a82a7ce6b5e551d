#include "io/text/place.hpp"

namespace weft::io {

void Place::fail(std::string_view cause, std::string_view remedy) const {
  std::string message = fmt::format("{}, line {}", origin.context, line);
  if (!column.empty()) message += ", column " + shown(column);
  message += fmt::format(": {}", cause);
  if (origin.has_options && !remedy.empty()) message += fmt::format("; {}", remedy);
  throw FormatError(message);
}

std::string Place::skipping(std::string_view what) const {
  return fmt::format("if it is {}, add {} to skip_lines", what, line);
}

std::string shown(std::string_view text) {
  std::size_t length = 60;
  while (length < text.size() && (text[length] & 0xc0) == 0x80) ++length;  // to the end of a character
  const std::string_view start = text.substr(0, length);
  std::string result = "'";
  for (const char c : start) {
    const auto byte = static_cast<unsigned char>(c);
    result += byte < ' ' ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return result + (start.size() < text.size() ? "...'" : "'");
}

}  // namespace weft::io
