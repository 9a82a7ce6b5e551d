// What the library and a notebook's kernel ask of each other. weft/notebook.hpp connects the two.
#pragma once

#include <functional>
#include <string>

#include "weft/display/plots.hpp"

#pragma GCC visibility push(default)
namespace weft::detail {

struct Notebook {
  // A name for this run of the present cell.
  std::string (*cell)() = nullptr;
  void (*show)(const Svg& picture, const std::string& id, bool replaces) = nullptr;
};

// Makes this thread the one that runs a notebook's cells. Passing {} detaches the notebook.
void attach_notebook(const Notebook& notebook);

// Calls `execute`, which runs the cell `code` and returns whether it succeeded. A notebook never destroys what a cell
// declares. So this ends the cell's tapes if it fails, and those of an earlier cell that declared the same tapes.
void run_cell(const std::string& code, const std::function<bool()>& execute);

}  // namespace weft::detail
#pragma GCC visibility pop
