#pragma once

#include <string>

namespace weft {

// As in "1 node" and "2 nodes".
template <class Count>
std::string pluralize(Count count, const char* noun) {
  return std::to_string(count) + ' ' + noun + (count == 1 ? "" : "s");
}

}  // namespace weft
