// Users' text and numbers, made fit for a page.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "weft/base/dtype.hpp"

namespace weft::drawing {

// Valid UTF-8 that XML allows. Control characters and stray bytes become U+FFFD; tabs and line feeds stay.
std::string printable(std::string_view text);
// printable(text), with the special characters of HTML and XML escaped.
std::string escaped(std::string_view text);

// The number of code points in valid UTF-8.
std::size_t length_of(std::string_view text);
// printable(text), cut to `most` characters with an ellipsis.
std::string shortened(std::string_view text, std::size_t most);

// The value with this many significant digits, whatever the locale.
std::string rounded(double value, int digits);

}  // namespace weft::drawing
