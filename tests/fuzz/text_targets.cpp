// The targets for text.
#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <sstream>

#include "base/parse_device.hpp"
#include "fuzz/harness.hpp"
#include "io/packing.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/einsum.hpp"
#include "weft/graph/io/readers.hpp"

namespace weft::test::fuzz {
namespace {

// The byte after the letter, as a number below `count`. A digit stands for itself.
std::optional<int> choice(const Input& input, char letter, int count) {
  const auto value = input.value_of(letter);
  return value ? std::optional(static_cast<unsigned char>(*value - '0') % count) : std::nullopt;
}

std::optional<DType> dtype_in(const Input& input) {
  const auto number = choice(input, 'y', 6);
  return number ? std::optional(static_cast<DType>(*number)) : std::nullopt;
}

// With u it is in UTF-16, which the options then say, and with z gzipped. With p a blank line puts its middle where
// the reader's first piece ends.
std::string write_text(const Input& input, std::size_t position = 0, const std::string& name = "input") {
  constexpr std::size_t piece_bytes = 1 << 16;
  std::string text(input.file(position));
  if (input.has('u')) {
    text = "\xff\xfe";
    for (const char byte : input.file(position)) text += little_endian(static_cast<unsigned char>(byte), 2);
  } else if (input.has('p') && text.size() < piece_bytes) {
    text.insert(0, std::string(piece_bytes - text.size() / 2, ' ') + '\n');
  }
  return write_file(input.has('z') ? gzipped(text) : text, name);
}

CsvOptions csv_options(const Input& input) {
  constexpr std::array encodings = {"UTF-8", "CP1252", "UTF-16BE", "UTF-32LE", "SHIFT_JIS", "ISO-2022-JP", "UTF-7"};
  CsvOptions options{.separator = input.value_of('s'),
                     .quotes = !input.has('q'),
                     .decimal = input.value_of('d'),
                     .thousands = input.value_of('t'),
                     .missing_as_nan = input.has('m'),
                     .keep_totals = input.has('T'),
                     .encoding = encodings.at(choice(input, 'e', encodings.size()).value_or(0)),
                     .skip_empty_rows = input.has('E')};
  if (input.has('u')) options.encoding = "UTF-16";
  if (const auto header = choice(input, 'h', 2)) options.header = header == 1;
  if (const auto line = choice(input, 'l', 10)) options.skip_lines = {*line};
  if (input.has('c')) options.comments = input.value_of('c') ? std::string(1, *input.value_of('c')) : "";
  return options;
}

// A file may bring a ValueError on no reader, so it is allowed only where the options may be to blame.
template <class Read>
auto unless_file_or_options_refused(const Input& input, const Read& read) {
  return input.options().empty() ? unless_refused<FormatError>(read)
                                 : unless_refused<FormatError, ValueError, KeyError>(read);
}

bool is_sound(const std::optional<FeaturedGraph>& data) {
  if (data) check_graph(data->graph());
  return data.has_value();
}

bool read_matrix(const Input& input) {
  const std::string path = write_text(input);
  const DType dtype = dtype_in(input).value_or(DType::float32);
  const auto data = unless_refused<FormatError>([&] { return read_matrix_market(path, dtype); });
  if (!is_sound(data)) return false;
  if (const auto dense = unless_refused<FormatError>([&] { return read_matrix_market_array(path, dtype); })) {
    std::vector<double> expected(dense->size());
    const auto rows = data->graph().sources().to_vector<Index>(), columns = data->graph().targets().to_vector<Index>();
    const auto weights = data->edge("weight").to_vector<double>();
    for (std::size_t i = 0; i < rows.size(); ++i) expected.at(rows[i] * dense->size(1) + columns[i]) += weights[i];
    require(dense->to_vector<double>() == expected, "an array and its graph agree");
  }
  return true;
}

// The files after the first `required` are left out where they are empty.
void write_folder(const Input& input, const std::string& prefix, const std::vector<std::string>& parts,
                  const char* suffix, std::size_t required) {
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const std::string name = prefix + parts[i] + suffix;
    std::filesystem::create_directories(std::filesystem::path(scratch_path(name)).parent_path());
    std::filesystem::remove(scratch_path(name));
    if (i < required || !input.file(i).empty()) write_text(input, i, name);
  }
}

bool read_tu(const Input& input) {
  write_folder(input, "tu/X_",
               {"graph_indicator", "A", "node_labels", "node_attributes", "edge_labels", "edge_attributes",
                "graph_labels", "graph_attributes"},
               ".txt", 2);
  const auto graphs = unless_refused<FormatError>([] { return read_tu_collection(scratch_path("tu")); });
  if (graphs) std::for_each(graphs->begin(), graphs->end(), is_sound);
  return graphs.has_value();
}

bool read_ogb_folder(const Input& input) {
  write_folder(input, "ogb/",
               {"raw/num-node-list", "raw/num-edge-list", "raw/edge", "split/time/train", "split/time/valid",
                "split/time/test", "raw/node-feat", "raw/edge-feat", "raw/graph-label", "raw/node-label"},
               ".csv", 6);
  const auto set =
      unless_refused<FormatError>([&] { return read_ogb(scratch_path("ogb"), {.undirected = input.has('U')}); });
  if (set) std::for_each(set->graphs.begin(), set->graphs.end(), is_sound);
  return set.has_value();
}

bool read_device(std::string_view text) {
  const auto device = unless_refused<DeviceError>([&] { return parse_device(text); });
  if (!device) return false;
  std::ostringstream name;
  name << *device;
  require(parse_device(name.str()) == *device, "a device's name reads back");
  return true;
}

// The operands are ones, so the sum of the result counts the combinations of all axes.
void check_sum(const std::string& equation, const Arrays& operands, const GpuArray& result) {
  std::string terms = equation;
  std::erase(terms, ' ');
  std::map<char, Index> extents;
  auto operand = operands.begin();
  for (const std::string_view term : pieces(pieces(terms, "->").front(), ",")) {
    for (int axis = 0; axis < operand->ndim(); ++axis) {
      Index& extent = extents.try_emplace(term[axis], 1).first->second;
      if (operand->size(axis) != 1) extent = operand->size(axis);
    }
    ++operand;
  }
  double expected = 1, sum = 0;
  for (const auto& entry : extents) expected *= static_cast<double>(entry.second);
  for (const double value : result.to_vector<double>()) sum += value;
  require(sum == expected, "einsum adds each product once");
}

}  // namespace

bool fuzz_table(const Input& input) {
  const auto table =
      unless_file_or_options_refused(input, [&] { return read_csv(write_text(input), csv_options(input)); });
  if (!table) return false;
  constexpr std::size_t most_columns = 4;
  for (std::size_t column = 0; column < std::min(table->names().size(), most_columns); ++column) {
    const std::string& name = table->names()[column];
    unless_refused<FormatError>([&] { return table->column(name, dtype_in(input).value_or(DType::float32)); });
    const auto categories = unless_refused<FormatError>([&] { return table->categories(name); });
    if (!categories) continue;
    std::vector<std::string> cells;
    for (const Index id : categories->ids.to_vector<Index>()) cells.push_back(id < 0 ? "" : categories->names.at(id));
    require(cells == table->text(name), "categories spell their column");
  }
  unless_refused<KeyError>([&] { return table->text("X"); });
  return true;
}

// Beside the options of a table: b, k, n, N and x set those of a list, and C and D choose its columns.
bool fuzz_edge_list(const Input& input) {
  EdgeListOptions options{.keep_ids = input.has('k'),
                          .bipartite = input.has('b'),
                          .num_nodes = choice(input, 'n', 256),
                          .num_targets = choice(input, 'N', 256),
                          .text_ids = input.has('x'),
                          .dtype = dtype_in(input),
                          .format = csv_options(input)};
  if (const auto first = choice(input, 'C', 4)) options.columns = {*first, 0, *first - 1};
  if (input.has('D')) options.columns = {"a", "b"};
  const auto list = unless_file_or_options_refused(input, [&] { return read_edge_list(write_text(input), options); });
  if (!list) return false;
  check_graph(list->graph);
  require(list->node_ids.size() == list->graph.num_sources(), "each node has an id");
  require(!list->weights || list->weights->size() == list->graph.num_edges(), "each edge has a weight");
  if (!options.keep_ids) {
    const auto ids = list->node_ids.to_vector<Index>();
    require(std::adjacent_find(ids.begin(), ids.end(), std::greater_equal()) == ids.end(), "ids rise");
  }
  return true;
}

// A Matrix Market file, or with M a METIS graph.
bool fuzz_matrices(const Input& input) {
  if (!input.has('M')) return read_matrix(input);
  return is_sound(unless_refused<FormatError>([&] { return read_metis(write_text(input)); }));
}

// The files of a TU collection, with L the two of LINQS, or with O those of OGB, which U makes undirected.
bool fuzz_collections(const Input& input) {
  if (input.has('O')) return read_ogb_folder(input);
  if (!input.has('L')) return read_tu(input);
  return is_sound(unless_refused<FormatError>([&] {
    const Citations read =
        read_linqs(write_text(input), write_text(input, 1, "cites"), {.skip_unlisted = input.has('k')});
    check_ids(read.data.node("y"), std::ssize(read.class_names));
    return read.data;
  }));
}

// A device's name, or SHAPES@@EQUATION for einsum, where "21,12" stands for shapes (2, 1) and (1, 2).
bool fuzz_strings(const Input& input) {
  if (input.options().empty()) return read_device(input.file());
  constexpr std::size_t most_operands = 5;
  Arrays operands;
  for (const std::string_view digits : pieces(input.options(), ",")) {
    Shape shape;
    for (const char digit : digits.substr(0, max_rank)) shape.push_back(static_cast<unsigned char>(digit) % 3);
    if (operands.size() < most_operands) operands.push_back(ones(shape, DType::float64));
  }
  const std::string equation(input.file());
  const auto result = unless_refused<ValueError, ShapeError>([&] { return einsum(equation, operands); });
  if (result && equation.find('.') == std::string::npos) check_sum(equation, operands, *result);
  return result.has_value();
}

}  // namespace weft::test::fuzz
