// Numbering the distinct values of a text column.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "weft/base/dtype.hpp"

namespace weft::io {

class Labels {
 public:
  Labels() = default;
  Labels(const Labels&) = delete;
  Labels& operator=(const Labels&) = delete;
  ~Labels() = default;

  // Labels are numbered as they first come.
  Index add(std::string_view label);
  std::optional<Index> find(std::string_view label) const;
  Index size() const { return std::ssize(names_); }
  std::vector<std::string> names() const { return {names_.begin(), names_.end()}; }

  // By size if all are numbers, else by their bytes.
  struct Sorted {
    std::vector<std::string> names;
    std::vector<Index> ranks;  // for each label's number, its place among the names
  };
  Sorted sorted() const;

 private:
  std::deque<std::string> names_;
  std::unordered_map<std::string_view, Index> numbers_;  // of views into names_
};

}  // namespace weft::io
