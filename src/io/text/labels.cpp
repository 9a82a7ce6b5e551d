#include "io/text/labels.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "io/text/numbers.hpp"

namespace weft::io {

Index Labels::add(std::string_view label) {
  if (const auto number = find(label)) return *number;
  const Index number = size();
  numbers_.emplace(names_.emplace_back(label), number);
  return number;
}

std::optional<Index> Labels::find(std::string_view label) const {
  const auto found = numbers_.find(label);
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

Labels::Sorted Labels::sorted() const {
  std::vector<std::optional<double>> sizes;
  for (const std::string& name : names_) sizes.push_back(plain_real(name));
  if (std::ranges::count(sizes, std::optional<double>()) > 0) sizes.assign(size(), 0.0);
  std::vector<Index> order(size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index i) { return std::tie(sizes[i], names_[i]); });
  Sorted result{{}, std::vector<Index>(size())};
  for (const Index number : order) {
    result.ranks[number] = std::ssize(result.names);
    result.names.push_back(names_[number]);
  }
  return result;
}

}  // namespace weft::io
