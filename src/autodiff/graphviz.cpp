#include "autodiff/recording.hpp"
#include "base/fail.hpp"

namespace weft {
namespace {

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') safe += '\\';
    safe += letter;
  }
  return safe;
}

}  // namespace

std::string Tape::to_graphviz() const {
  if (recording_->nodes == nullptr) {
    fail<TapeError>("to_graphviz: this tape was already differentiated or stopped; ask before, or make it persistent");
  }
  detail::Nodes& nodes = *recording_->nodes;
  std::string text = "digraph tape {\n";
  std::vector<std::string> producers(nodes.values.size());
  for (std::size_t i = 0; i < recording_->sources.size(); ++i) {
    const detail::TapeSource& source = recording_->sources[i];
    producers[source.slot] = fmt::format("source{}", i);
    text += fmt::format("  source{} [shape=box, label=\"{}\\n{}\"];\n", i, source.parameter ? "parameter" : "watched",
                        nodes.values[source.slot].spec.shape);
  }
  for (std::size_t i = 0; i < nodes.list.size(); ++i) {
    const detail::Node& node = nodes.list[i];
    const std::string result = node.outputs == 1 ? fmt::format("{}", nodes.values[node.first_output].spec.shape)
                                                 : fmt::format("{} outputs", node.outputs);
    text += fmt::format("  op{} [label=\"{}\\n{}\"];\n", i, escaped(node.name), result);
    for (const detail::Nodes::Input& input : nodes.inputs_of(node)) {
      if (input.slot != detail::untracked) text += fmt::format("  {} -> op{};\n", producers[input.slot], i);
    }
    for (detail::Slot slot = node.first_output; slot < node.first_output + node.outputs; ++slot) {
      if (producers[slot].empty()) {
        producers[slot] = fmt::format("op{}", i);
      } else {  // an intermediate value that was watched
        text += fmt::format("  op{} -> {};\n", i, producers[slot]);
      }
    }
  }
  return text + "}\n";
}

}  // namespace weft
