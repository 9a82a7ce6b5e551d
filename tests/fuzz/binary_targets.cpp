// The targets for files of arrays.
#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <set>

#include "array/raw.hpp"
#include "fuzz/harness.hpp"
#include "graph/partition/cache.hpp"
#include "io/npy.hpp"
#include "io/packing.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/autodiff/ops/indexing.hpp"
#include "weft/graph/io/graph_file.hpp"
#include "weft/graph/loaders/feature_store.hpp"
#include "weft/io/npy.hpp"
#include "weft/io/safetensors.hpp"
#include "weft/nn/layers/linear.hpp"
#include "weft/nn/optim/adam.hpp"
#include "weft/nn/training/checkpoints.hpp"

namespace weft::test::fuzz {
namespace {

// Zero for what is no number.
template <class T>
std::vector<T> numbers_in(std::string_view text) {
  std::vector<T> numbers;
  for (const std::string_view word : pieces(text, ",")) {
    std::from_chars(word.data(), word.data() + word.size(), numbers.emplace_back());
  }
  return numbers;
}

template <class T>
GpuArray filled(const Shape& shape, Index size, std::string_view text) {
  std::vector<T> values = numbers_in<T>(text);
  values.resize(size, T{values.back()});
  return array(values, shape);
}

// An array for each line such as "x l 2,2 1,2,3": its name, a letter for its dtype, its shape or -, and its values, of
// which the last repeats. Unlike a file's bytes, these stay readable under most changes, so the fuzzer gets further.
Fields described_arrays(std::string_view text) {
  constexpr std::string_view dtype_letters = "builfd";
  constexpr double most_elements = 256, most_extents = 0x1p59;
  Fields arrays;
  for (const std::string_view line : pieces(text, "\n")) {
    const auto words = pieces(line, " ");
    if (words.size() != 4 || words[1].size() != 1 || dtype_letters.find(words[1]) == std::string_view::npos) continue;
    const auto extents = words[2] == "-" ? std::vector<Index>() : numbers_in<Index>(words[2]);
    double size = 1, span = 1;
    for (const Index extent : extents) {
      size *= static_cast<double>(extent);
      span *= extent < 0 ? 2 * most_extents : std::max(static_cast<double>(extent), 1.0);
    }
    if (extents.size() > max_rank || size > most_elements || span > most_extents) continue;
    const auto dtype = static_cast<DType>(dtype_letters.find(words[1]));
    const auto fill = is_floating(dtype) ? filled<double> : filled<Index>;
    arrays[std::string(words[0])] = raw::cast(fill(extents, static_cast<Index>(size), words[3]), dtype);
  }
  return arrays;
}

ZipEntry entry_of(const std::string& name, const GpuArray& x) {
  const io::NpyBytes bytes(x);
  return ZipEntry::stored(name + ".npy", std::string(bytes.header()) +=
                                         std::string_view(static_cast<const char*>(bytes.data()), bytes.data_size()));
}

// The first and the last row, which must be those of `loaded`.
void read_mapped(const std::string& path, const std::optional<GpuArray>& loaded) {
  const FeatureKey key = FeatureKey::node("x");
  GpuArray ids;
  const auto rows = unless_refused<FormatError, ShapeError>([&] {
    FeatureStore store;
    store.add_file(key, path);
    const Index count = store.shape(key)[0];
    ids = array(count > 0 ? std::vector<Index>{count - 1, 0} : std::vector<Index>());
    return store.read(key, ids);
  });
  if (!loaded || loaded->ndim() == 0) return;
  // Two rows of a single one may be too many for 64-bit sizes.
  const auto expected = unless_refused<ShapeError>([&] { return gather(*loaded, ids); });
  require(!expected || (rows && identical(*rows, *expected)), "a mapped file has the rows of a loaded one");
}

bool read_sparse(const std::string& path) {
  const auto matrix = unless_refused<FormatError>([&] { return load_sparse_npz(path); });
  if (!matrix) return false;
  check_ids(matrix->rows, matrix->num_rows);
  check_ids(matrix->columns, matrix->num_columns);
  require(to_graph(*matrix).graph().num_edges() == matrix->values.size(), "each entry has a place");
  return true;
}

bool identical_edges(const Graph& a, const Graph& b) {
  check_graph(a);
  return a.num_sources() == b.num_sources() && a.num_targets() == b.num_targets() &&
         identical(a.sources(), b.sources()) && identical(a.targets(), b.targets());
}

bool read_graph(const std::string& path) {
  const auto data = unless_refused<FormatError>([&] { return load_graph(path); });
  if (!data) return false;
  save_graph(scratch_path("copy"), *data);
  const FeaturedGraph copy = load_graph(scratch_path("copy"));
  require(identical_edges(data->graph(), copy.graph()) && identical(data->node_fields(), copy.node_fields()) &&
              identical(data->edge_fields(), copy.edge_fields()) &&
              identical(data->graph_fields(), copy.graph_fields()),
          "a graph survives a save");
  return true;
}

bool read_hetero_graph(const std::string& path) {
  const auto data = unless_refused<FormatError>([&] { return load_hetero_graph(path); });
  if (!data) return false;
  save_graph(scratch_path("copy"), *data);
  const HeteroGraph copy = load_hetero_graph(scratch_path("copy"));
  for (const auto& [type, nodes] : data->node_sets()) {
    require(identical(nodes.fields, copy.node_sets().at(type).fields), "nodes survive a save");
  }
  for (const auto& [type, edges] : data->edge_sets()) {
    require(identical_edges(edges.graph, copy.graph(type)) && identical(edges.fields, copy.edge_sets().at(type).fields),
            "edges survive a save");
  }
  return true;
}

// The entry for three nodes in two parts. It is stored with `part`, to get that past its label, and then its arrays
// are replaced by those given.
bool read_cache(Fields arrays) {
  const std::string folder = scratch_path("cache");
  const metis::CacheEntry entry(folder, {.offsets = {0, 0, 0, 0}, .node_weights = {1, 1, 1}}, 2, {});
  entry.store(raw::cast(arrays["part"], dtype_of<idx_t>()).to_vector<idx_t>());
  const std::string path = std::filesystem::directory_iterator(folder)->path();
  arrays.merge(load_npz(path));
  save_npz(path, {{"part", arrays["part"]}, {"label", arrays["label"]}});
  const auto part = entry.load();
  require(!part || (part->size() == 3 && std::set(part->begin(), part->end()) == std::set<idx_t>{0, 1}),
          "a cached partition is one");
  return part.has_value();
}

bool read_checkpoint(const std::string& path) {
  nn::Linear model(2, 1);
  nn::Adam optimizer(model.parameters());
  const Fields weights = model.state(), moments = optimizer.state();
  const auto extra = unless_refused<FormatError, KeyError, ShapeError, DTypeError, ValueError>(
      [&] { return nn::load_checkpoint(path, model, optimizer); });
  if (!extra) {
    require(identical(model.state(), weights) && identical(optimizer.state(), moments), "a refusal changes nothing");
    return false;
  }
  nn::save_checkpoint(scratch_path("copy"), model, optimizer, *extra);
  require(identical(nn::load_checkpoint(scratch_path("copy"), model, optimizer), *extra),
          "a checkpoint survives a save");
  return true;
}

}  // namespace

// A .npy file, loaded and mapped. With s or z it is also an archive's entry, stored or deflated.
bool fuzz_npy(const Input& input) {
  const std::string path = write_file(input.file());
  const auto x = unless_refused<FormatError>([&] { return load_npy(path); });
  read_mapped(path, x);
  if (input.has('s') || input.has('z')) {
    const auto pack = input.has('s') ? ZipEntry::stored : ZipEntry::deflated;
    const auto arrays =
        unless_refused<FormatError>([&] { return load_npz(write_file(zipped({pack("x", input.file())}))); });
    require(arrays ? x && identical(arrays->at("x"), *x) : !x, "an entry is read as a file is");
  }
  if (!x) return false;
  save_npy(scratch_path("copy"), *x);
  require(identical(load_npy(scratch_path("copy")), *x), "an array survives a save");
  return true;
}

// An archive's own bytes. With s, g or h they are read as a sparse matrix, a graph or a typed graph. With e the files
// are names and contents of entries, in turn.
bool fuzz_npz(const Input& input) {
  std::vector<ZipEntry> entries;
  for (std::size_t i = 0; input.has('e') && i < input.num_files(); i += 2) {
    entries.push_back(ZipEntry::stored(std::string(input.file(i)), input.file(i + 1)));
  }
  const std::string path = write_file(input.has('e') ? zipped(entries) : input.file());
  if (input.has('s')) return read_sparse(path);
  if (input.has('g')) return read_graph(path);
  if (input.has('h')) return read_hetero_graph(path);
  const auto arrays = unless_refused<FormatError>([&] { return load_npz(path); });
  if (!arrays) return false;
  std::vector<std::string> names;
  for (const auto& named : *arrays) names.push_back(named.first);
  require(identical(load_npz(path, names), *arrays), "entries load by name as they do together");
  // libzip takes some names for UTF-8 that it will not write.
  const auto copy = unless_refused<ValueError>([&] {
    save_npz(scratch_path("copy"), *arrays);
    return load_npz(scratch_path("copy"));
  });
  require(!copy || identical(*copy, *arrays), "an archive survives a save");
  return true;
}

// Described arrays in a sound archive: with s a sparse matrix, whose format is the second file; with p a partition
// cache; with h a typed graph; else a graph. A graph gets its list of contents, unless it has one.
bool fuzz_archives(const Input& input) {
  Fields arrays = described_arrays(input.file());
  if (input.has('p')) return read_cache(arrays);
  std::vector<ZipEntry> entries;
  std::vector<std::uint8_t> contents;
  for (const auto& [name, x] : arrays) {
    entries.push_back(entry_of(name, x));
    contents.insert(contents.end(), name.begin(), name.end());
    contents.push_back('\n');
  }
  if (input.has('s')) {
    std::string header = io::npy_header(DType::uint8, {});
    entries.push_back(ZipEntry::stored("format.npy", header.replace(header.find("u1"), 2, "S3") += input.file(1)));
    return read_sparse(write_file(zipped(entries)));
  }
  if (!arrays.contains("contents")) entries.push_back(entry_of("contents", array(contents)));
  return (input.has('h') ? read_hetero_graph : read_graph)(write_file(zipped(entries)));
}

// A safetensors file, also as a checkpoint. With j the files are its header and its data. With c they are described
// arrays and a checkpoint's version.
bool fuzz_safetensors(const Input& input) {
  if (input.has('c')) {
    const auto path = unless_refused<ValueError>([&] {
      save_safetensors(scratch_path("input"), described_arrays(input.file()),
                       {{"weft_checkpoint", std::string(input.file(1))}});
      return scratch_path("input");
    });
    return path && read_checkpoint(*path);
  }
  std::string bytes(input.file());
  if (input.has('j')) bytes.insert(0, little_endian(bytes.size(), 8)) += input.file(1);
  const std::string path = write_file(bytes);
  const auto arrays = unless_refused<FormatError>([&] { return load_safetensors(path); });
  if (!arrays) return false;
  const Metadata metadata = load_safetensors_metadata(path);
  save_safetensors(scratch_path("copy"), *arrays, metadata);
  require(identical(load_safetensors(scratch_path("copy")), *arrays) &&
              load_safetensors_metadata(scratch_path("copy")) == metadata,
          "weights survive a save");
  if (!metadata.empty()) read_checkpoint(path);
  return true;
}

}  // namespace weft::test::fuzz
