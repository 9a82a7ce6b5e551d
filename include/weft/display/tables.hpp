// Arrays, graphs and models as HTML tables. They set no colours, so they follow the page's theme.
#pragma once

#include <string>

#include "weft/array/gpu_array.hpp"
#include "weft/graph/featured_graph.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// A part of a web page. A notebook shows it.
struct Html {
  /// One element, in UTF-8.
  std::string markup = {};
  /// The plain-text fallback, for where HTML cannot be shown.
  std::string text = {};
};

/// The dtype, shape and device, and a table for each matrix on the last two axes. It leaves out the middle of more
/// than 12 rows, 12 columns or 6 matrices, and reads only what it shows.
Html to_html(const GpuArray& array);
/// A row for each array: its name, dtype, shape and device.
Html to_html(const Fields& arrays);
/// The numbers of nodes and edges, and a row for each field.
Html to_html(const FeaturedGraph& data);
/// The rows of nn::summary.
Html to_html(const nn::Module& module);

}  // namespace weft
#pragma GCC visibility pop
