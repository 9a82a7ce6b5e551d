#include "nn/summary.hpp"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "base/fail.hpp"
#include "nn/module_slot.hpp"

namespace weft::nn {
namespace {

using Row = Summary::Row;

std::string table_of(const std::vector<Row>& rows) {
  const auto width_of = [&](std::string Row::*column) {
    std::size_t width = 0;
    for (const Row& row : rows) width = std::max(width, (row.*column).size());
    return width;
  };
  const std::array widths{width_of(&Row::name), width_of(&Row::shape), width_of(&Row::count)};
  std::string table;
  for (const Row& row : rows) {
    table += fmt::format("{:<{}}  {:<{}}  {:>{}}{}{}\n", row.name, widths[0], row.shape, widths[1], row.count,
                         widths[2], row.note.empty() ? "" : "  ", row.note);
  }
  return table;
}

}  // namespace

Summary Summary::of(const Module& module) {
  std::vector<Row> rows{{"name", "shape", "count", ""}};
  std::unordered_map<const GpuArray*, std::string> first_names;
  Index trainable = 0, frozen = 0, buffered = 0;
  for (const auto& slot : module.slots()) {
    const Index count = slot.value->size();
    std::string note;
    if (const auto [first, is_new] = first_names.emplace(slot.value, slot.name); !is_new) {
      note = "tied to " + first->second;
    } else if (!slot.parameter) {
      note = "buffer";
      buffered += count;
    } else if (slot.parameter->frozen()) {
      note = "frozen";
      frozen += count;
    } else {
      trainable += count;
    }
    rows.push_back({slot.name, fmt::format("{}", slot.value->shape()), std::to_string(count), note});
  }
  return {rows, fmt::format("{} trainable, {} frozen, {} in buffers", trainable, frozen, buffered)};
}

std::string summary(const Module& module) {
  const Summary content = Summary::of(module);
  return table_of(content.rows) + content.totals + '\n';
}

}  // namespace weft::nn
