#include <algorithm>
#include <array>
#include <cstdint>

#include "graph/io/edges.hpp"
#include "io/text/cells.hpp"
#include "io/text/numbers.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/graph/io/readers.hpp"

namespace weft {
namespace {

// A header "vertices edges [fmt [ncon]]", then a line for each vertex: its size, its weights, and its neighbours, each
// followed by the edge's weight. The three digits of fmt say which of size, weights and edge weights there are.
class MetisFile {
 public:
  explicit MetisFile(const std::string& path) : lines_("read_metis", path) {
    read_header();
    read_vertices();
    check_both_ways();
    if (edges_.size() != 2 * num_edges_) {
      io::Place{lines_.origin(), header_line_}.fail(fmt::format(
          "the header counts {} edges, but there are {}, each listed at both ends", num_edges_, edges_.size() / 2));
    }
  }

  FeaturedGraph take(Device device) {
    Fields node_fields, edge_fields;
    if (has_sizes_) node_fields["size"] = array(sizes_, device);
    if (constraints_ > 0) node_fields["weight"] = array(weights_, {num_vertices_, constraints_}, device);
    if (has_edge_weights_) edge_fields["weight"] = array(edge_weights_, device);
    return {edges_.take_graph(num_vertices_, device), node_fields, edge_fields};
  }

 private:
  Index integer(Index position, Index least, Index most, const char* what) {
    return numbers_.integer_in(least, most, what, words_[position], lines_.place());
  }

  void read_header() {
    if (!next_words(lines_, words_) || words_.size() < 2 || words_.size() > 4) {
      lines_.place().fail("the header must give the numbers of vertices and edges, and perhaps fmt and ncon");
    }
    header_line_ = lines_.number();
    num_vertices_ = integer(0, 0, INT64_MAX, "the number of vertices");
    num_edges_ = integer(1, 0, INT64_MAX / 2, "the number of edges");
    const Index format = words_.size() > 2 ? integer(2, 0, 111, "fmt") : 0;
    const Index count = words_.size() > 3 ? integer(3, 0, INT32_MAX, "ncon") : 0;
    if (format % 10 > 1 || format / 10 % 10 > 1) lines_.place().fail("each digit of fmt must be 0 or 1");
    has_sizes_ = format / 100 == 1;
    has_edge_weights_ = format % 10 == 1;
    constraints_ = format / 10 % 10 == 1 ? std::max<Index>(count, 1) : 0;
    if (count > constraints_) lines_.place().fail("ncon counts vertex weights, but fmt says that there are none");
  }

  void read_vertices() {
    // A hub's line may hold most of the graph.
    lines_.allow_any_length();
    words_ = io::Cells(io::spaces, false, false, INT64_MAX);
    const bool may_be_blank = !has_sizes_ && constraints_ == 0;
    for (Index vertex = 0; vertex < num_vertices_; ++vertex) {
      if (next_words(lines_, words_, may_be_blank)) {
        vertex_lines_.push_back(lines_.number());
        read_vertex(vertex);
      } else if (may_be_blank && vertex + 1 == num_vertices_ && lines_.was_ended()) {
        // A last line that is blank and has no line end leaves no trace.
        vertex_lines_.push_back(lines_.number() + 1);
      } else {
        lines_.place().fail(
            fmt::format("the file ends after {} of the {} vertices that its header counts", vertex, num_vertices_));
      }
    }
    if (next_words(lines_, words_)) {
      lines_.place().fail(fmt::format("there are more than the {} vertices that the header counts{}", num_vertices_,
                                      may_be_blank ? " (a blank line is a vertex without edges)" : ""));
    }
  }

  void read_vertex(Index vertex) {
    const io::Place place = lines_.place();
    const Index first = (has_sizes_ ? 1 : 0) + constraints_, step = has_edge_weights_ ? 2 : 1;
    if (words_.size() < first) {
      place.fail(fmt::format("fmt and ncon call for {} numbers before the neighbours, but there are {}", first,
                             words_.size()));
    }
    if ((words_.size() - first) % step != 0) place.fail("fmt calls for edge weights, but the last neighbour has none");
    if (has_sizes_) sizes_.push_back(integer(0, 0, INT64_MAX, "a vertex's size"));
    for (Index i = first - constraints_; i < first; ++i)
      weights_.push_back(integer(i, 0, INT64_MAX, "a vertex weight"));
    for (Index i = first; i < words_.size(); i += step) {
      const Index neighbour = integer(i, 1, num_vertices_, "a neighbour") - 1;
      if (neighbour == vertex) place.fail(fmt::format("vertex {} lists itself, which METIS forbids", vertex + 1));
      edges_.add(vertex, neighbour);
      if (has_edge_weights_) edge_weights_.push_back(integer(i + 1, 0, INT64_MAX, "an edge weight"));
    }
  }

  // This is also what shows a line too many or too few, which shifts all the vertices after it.
  void check_both_ways() const {
    using Edge = std::array<Index, 3>;  // the lower end, the higher end, the weight
    std::vector<Edge> upward, downward;
    for (Index i = 0; i < edges_.size(); ++i) {
      const Index from = edges_.sources[i], to = edges_.targets[i];
      (from < to ? upward : downward)
          .push_back({std::min(from, to), std::max(from, to), has_edge_weights_ ? edge_weights_[i] : 0});
    }
    std::sort(upward.begin(), upward.end());
    std::sort(downward.begin(), downward.end());
    const auto [up, down] = std::mismatch(upward.begin(), upward.end(), downward.begin(), downward.end());
    if (up == upward.end() && down == downward.end()) return;
    const bool is_upward = down == downward.end() || (up != upward.end() && *up < *down);
    const Index from = is_upward ? (*up)[0] : (*down)[1], to = is_upward ? (*up)[1] : (*down)[0];
    io::Place{lines_.origin(), vertex_lines_[from]}.fail(
        fmt::format("vertex {} lists {}, but line {} does not list it back{}", from + 1, to + 1, vertex_lines_[to],
                    has_edge_weights_ ? " with the same weight" : ""));
  }

  io::Lines lines_;
  io::Cells words_{io::spaces, false};
  io::NumberReader numbers_;
  Index header_line_ = 1, num_vertices_ = 0, num_edges_ = 0, constraints_ = 0;
  bool has_sizes_ = false, has_edge_weights_ = false;
  ReadEdges edges_;
  std::vector<Index> vertex_lines_, sizes_, weights_, edge_weights_;
};

}  // namespace

FeaturedGraph read_metis(const std::string& path, Device device) { return MetisFile(path).take(device); }

}  // namespace weft
