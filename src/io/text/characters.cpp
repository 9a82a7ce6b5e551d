#include "io/text/characters.hpp"

#include <algorithm>
#include <locale>

namespace weft::io {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::size_t utf8_length(std::string_view text) {
  if (std::all_of(text.begin(), text.end(), [](char c) { return (c & 0x80) == 0; })) return text.size();
  const auto& utf8 = std::use_facet<std::codecvt<char32_t, char, std::mbstate_t>>(std::locale::classic());
  std::mbstate_t state = {};
  return utf8.length(state, text.data(), text.data() + text.size(), text.size());
}

}  // namespace weft::io
