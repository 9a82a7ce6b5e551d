#pragma once

#include <string>
#include <vector>

#include "weft/nn/module.hpp"

namespace weft::nn {

// The cells of a module's summary, for a table in text or in HTML.
struct Summary {
  struct Row {
    std::string name, shape, count, note;
  };
  std::vector<Row> rows;  // the header, then each parameter and buffer
  std::string totals;

  static Summary of(const Module& module);
};

}  // namespace weft::nn
