#include "base/pluralize.hpp"
#include "graph/io/edges.hpp"
#include "io/text/labels.hpp"
#include "io/text/rows.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/graph/io/readers.hpp"

namespace weft {
namespace {

constexpr const char* linqs_op = "read_linqs";

std::string_view text_in(const io::Rows& rows, Index column) {
  if (rows[column].empty()) rows.place(column).fail("the value is missing");
  return rows[column];
}

// A spreadsheet may have turned the id 35 into 35.0 or 3.5E+01 in one file and not in the other.
std::string paper_in(const io::Rows& rows, Index column) {
  const std::string_view id = text_in(rows, column);
  const auto real = id.find_first_of(".+") == std::string_view::npos ? std::nullopt : io::plain_real(id);
  const auto whole = real ? io::whole_number(*real) : std::nullopt;
  return whole ? std::to_string(*whole) : std::string(id);
}

}  // namespace

Citations read_linqs(const std::string& content_path, const std::string& cites_path, const LinqsOptions& options) {
  io::Rows content(linqs_op, content_path);
  const Index words = content.width() - 2;
  if (words < 1) {
    content.place().fail(fmt::format("a paper needs an id, features and a class, but the row has {}",
                                     pluralize(content.width(), "field")));
  }
  io::Labels papers, classes;
  io::ArrayBuilder features(default_dtype(), io::Integers::rounded);
  std::vector<Index> labels;
  while (content.next()) {
    if (papers.add(paper_in(content, 0)) != std::ssize(labels)) {
      content.place().fail(fmt::format("the paper {} is listed twice", io::shown(content[0])));
    }
    content.add_to(features, 1, words);
    labels.push_back(classes.add(text_in(content, words + 1)));
  }
  io::Labels::Sorted sorted = classes.sorted();
  for (Index& label : labels) label = sorted.ranks[label];

  io::Rows cites(linqs_op, cites_path, 2);
  ReadEdges edges;
  Index skipped = 0;
  while (cites.next()) {
    const auto cited = papers.find(paper_in(cites, 0)), citing = papers.find(paper_in(cites, 1));
    if (cited && citing) {
      edges.add(*citing, *cited);
    } else if (options.skip_unlisted) {
      ++skipped;
    } else {
      cites.place().fail(
          fmt::format("the paper {} is not listed in '{}'; set skip_unlisted to leave such citations out",
                      io::shown(cites[cited ? 1 : 0]), content_path));
    }
  }
  const Fields node_fields = {{"x", features.finish({papers.size(), words}, options.device)},
                              {"y", array(labels, options.device)}};
  return {{edges.take_graph(papers.size(), options.device), node_fields}, papers.names(), sorted.names, skipped};
}

}  // namespace weft
