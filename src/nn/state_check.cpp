#include "nn/state_check.hpp"

#include <cmath>

#include "base/fail.hpp"

namespace weft::nn {

void insert_with_prefix(const std::string& prefix, const Fields& part, Fields& whole) {
  for (const auto& [name, value] : part) whole[prefix + name] = value;
}

Fields extract_with_prefix(const std::string& prefix, Fields& whole) {
  Fields part;
  for (auto entry = whole.lower_bound(prefix); entry != whole.end() && entry->first.starts_with(prefix);) {
    part[entry->first.substr(prefix.size())] = std::move(entry->second);
    entry = whole.erase(entry);
  }
  return part;
}

void check_state(const std::string& problem, const ExpectedShapes& expected, const Fields& state) {
  std::string wrong_names, wrong_shapes;
  Fields unexpected = state;
  for (const auto& [name, shape] : expected) {
    if (unexpected.erase(name) == 0) {
      wrong_names += fmt::format("\n  missing: '{}'", name);
    } else if (const Shape given = state.at(name).shape(); given != shape) {
      wrong_shapes += fmt::format("\n  wrong shape: '{}' is {}, but should be {}", name, given, shape);
    }
  }
  for (const auto& entry : unexpected) wrong_names += fmt::format("\n  unexpected: '{}'", entry.first);
  if (!wrong_names.empty()) fail<KeyError>("{}{}{}", problem, wrong_names, wrong_shapes);
  if (!wrong_shapes.empty()) fail<ShapeError>("{}{}", problem, wrong_shapes);
}

Index read_count(const char* op, const Fields::value_type& entry) {
  const auto count = entry.second.item<double>();
  if (!(count >= 0 && count < 0x1p53 && count == std::floor(count))) {
    fail<ValueError>("{}: '{}' must be a count, not {}", op, entry.first, count);
  }
  return static_cast<Index>(count);
}

}  // namespace weft::nn
