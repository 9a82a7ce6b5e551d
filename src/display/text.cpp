#include "display/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/fail.hpp"

namespace weft::drawing {
namespace {

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

bool is_printable(char32_t c) {
  if (c < 0xA0) return c == '\t' || c == '\n' || (c >= ' ' && c <= '~');
  return c < 0xD800 || (c >= 0xE000 && c < 0xFFFE) || (c >= 0x10000 && c <= 0x10FFFF);
}

// The length in bytes of the first character of `text`, or 0 if that is not printable.
std::size_t printable_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto bytes = static_cast<std::size_t>(std::countl_one(lead));
  if (bytes == 0) return is_printable(lead) ? 1 : 0;
  if (bytes == 1 || bytes > std::min<std::size_t>(4, text.size())) return 0;
  char32_t c = lead & (0x7FU >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if (!is_continuation(byte)) return 0;
    c = c << 6U | (byte & 0x3FU);
  }
  constexpr std::array<char32_t, 3> least_of_length{0x80, 0x800, 0x10000};
  return c >= least_of_length[bytes - 2] && is_printable(c) ? bytes : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t bytes = printable_bytes(text);
    result += bytes == 0 ? "\uFFFD" : text.substr(0, bytes);
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return result;
}

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      result += c;
    } else {
      result += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '"' ? "&quot;" : "&#39;";
    }
  }
  return result;
}

std::size_t length_of(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::count_if(text.begin(), text.end(), is_continuation));
}

std::string shortened(std::string_view text, std::size_t most) {
  std::string whole = printable(text);
  if (length_of(whole) <= most) return whole;
  std::size_t end = 0;
  for (std::size_t kept = 1; kept < most; ++kept) end += printable_bytes(std::string_view(whole).substr(end));
  return whole.substr(0, end) + "…";
}

std::string rounded(double value, int digits) {
  return std::isnan(value) ? "nan" : fmt::format("{:.{}g}", value, digits);
}

}  // namespace weft::drawing
