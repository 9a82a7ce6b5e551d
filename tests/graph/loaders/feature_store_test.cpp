#include "weft/graph/loaders/feature_store.hpp"

#include <sstream>

#include "io/files.hpp"
#include "weft/io/npy.hpp"

namespace weft::test {
namespace {

FeatureKey x_key() { return FeatureKey::node("x"); }

FeatureStore store_of_file(const std::string& path) {
  FeatureStore store;
  store.add_file(x_key(), path);
  return store;
}

// A file of version 1 whose elements start at `offset`.
std::string npy_file(const std::string& descr, const std::string& shape, const std::string& elements,
                     std::size_t offset = 128) {
  std::string text = "{'descr': '" + descr + "', 'fortran_order': False, 'shape': " + shape + "}";
  text.resize(offset - 11, ' ');
  return std::string{'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, static_cast<char>(offset - 10), 0} + text + '\n' + elements;
}

DEVICE_TEST(FeatureStore, ReadsRowsOfEveryDtypeFromMemoryAndFromDiskAlike) {
  const Scratch scratch;
  for (const DType dtype : all_dtypes) {
    TRACE(dtype);
    const GpuArray rows = make({0, 1, 1, 1, 1, 0}, {3, 2}, dtype);
    save_npy(scratch.path("x.npy"), rows);
    FeatureStore in_memory;
    in_memory.add(x_key(), rows);
    for (const FeatureStore& store : {in_memory, store_of_file(scratch.path("x.npy"))}) {
      EXPECT_EQ(store.shape(x_key()), (Shape{3, 2}));
      EXPECT_TRUE(same(store.read(x_key(), array({2, 0, 2})), make({1, 0, 0, 1, 1, 0}, {3, 2}, dtype)));
      EXPECT_TRUE(same(store.read(x_key(), array({2, 0}, {2, 1})), make({1, 0, 0, 1}, {2, 1, 2}, dtype)));
      EXPECT_TRUE(same(store.read(x_key(), arange(0)), make({}, {0, 2}, dtype)));
    }
    EXPECT_EQ(in_memory.read(x_key(), array({0})).device(), default_device());
    EXPECT_EQ(store_of_file(scratch.path("x.npy")).read(x_key(), array({0})).device(), Device::cpu());
  }
}

CPU_TEST(FeatureStore, CopiesNeitherAnArrayNorAFile) {
  const Scratch scratch;
  std::vector<float> own(4096, 1);
  save_npy(scratch.path("x.npy"), array(own));
  const MemoryMeter memory;
  FeatureStore store = store_of_file(scratch.path("x.npy"));
  store.add(FeatureKey::node("own"), wrap(own.data(), {2048, 2}));
  own[5] = 7;
  EXPECT_TRUE(holds(store.read(FeatureKey::node("own"), array({2})), {1, 2}, {1, 7}));
  EXPECT_TRUE(holds(store.read(x_key(), array({5})), {1}, {1}));
  EXPECT_LT(memory.peak_bytes(), 1024);
}

CPU_TEST(FeatureStore, ConvertsWhatNumpyWrites) {
  for (const char* name : {"fortran.npy", "big_endian.npy", "version_2.npy", "version_3.npy"}) {
    TRACE(name);
    const GpuArray ids = array({1, 1, 0});
    EXPECT_TRUE(near(store_of_file(numpy_file(name)).read(x_key(), ids), gather(cube(), ids), 0));
  }
  const Scratch scratch;
  const auto second_row = [&](const std::string& bytes) {
    return store_of_file(scratch.file_with(bytes)).read(x_key(), array({1}));
  };
  using namespace std::string_literals;
  EXPECT_TRUE(same(second_row(npy_file("<f2", "(2, 2)", "\0\0\0\0\0\x3c\0\xc1"s)), array({1.0F, -2.5F}, {1, 2})));
  EXPECT_TRUE(same(second_row(npy_file("|i1", "(2,)", "\x01\xfe"s)), array({-2})));
  EXPECT_TRUE(holds(second_row(npy_file("|b1", "(2,)", "\0\x07"s)).to(DType::int32), {1}, {1}));
  EXPECT_TRUE(same(second_row(npy_file("<i4", "(2,)", "\0\0\0\0\x05\x01\0\0"s, 81)), array({261})));  // unaligned
  EXPECT_TRUE(holds(second_row(npy_file("<f2", "(2, 0)", "")), {1, 0}, {}));
}

CPU_TEST(FeatureStore, RefusesABadFileWhenItIsAdded) {
  const Scratch scratch;
  const std::string whole = bytes_of(numpy_file("float32.npy"));
  for (std::size_t length = 0; length < whole.size(); ++length) {
    EXPECT_ERROR(FormatError, store_of_file(scratch.file_with(whole.substr(0, length))), "FeatureStore", "given");
  }
  EXPECT_ERROR(FormatError, store_of_file(scratch.file_with(npy_file("<f4", "(3, 2)", "1234"))), "(3, 2)", "24", "4");
  EXPECT_ERROR(FormatError, store_of_file(scratch.file_with(whole + "more")), "bytes");
  EXPECT_ERROR(FormatError, store_of_file(numpy_file("complex.npy")), "complex.npy", "not supported");
  EXPECT_ERROR(ShapeError, store_of_file(numpy_file("scalar.npy")), "'x'", "no rows");
  EXPECT_ERROR(IoError, store_of_file(scratch.path("missing.npy")), "missing.npy");
}

CPU_TEST(FeatureStore, OutlivesAFileThatIsReplacedAndNoticesOneThatShrinks) {
  const Scratch scratch;
  const std::string path = scratch.path("x.npy");
  save_npy(path, arange(5000));
  const FeatureStore old = store_of_file(path);
  save_npy(path, arange(5000) * 2);
  const FeatureStore store = store_of_file(path);
  std::filesystem::resize_file(path, 200);
  EXPECT_TRUE(holds(old.read(x_key(), array({4999})), {1}, {4999}));
  EXPECT_ERROR(IoError, store.read(x_key(), array({4999})), "x.npy", "shrunk", "200");
}

DEVICE_TEST(FeatureStore, ChecksIds) {
  FeatureStore store = store_of_file(numpy_file("fortran.npy"));
  store.add(FeatureKey::edge("w"), ones({2, 0}));
  for (const FeatureKey& key : store.keys()) {
    EXPECT_ERROR(IndexError, store.read(key, array({0, 2})), "id 2 at position 1", "2 rows", key.name);
    EXPECT_ERROR(IndexError, store.read(key, array({-1})), "id -1");
    EXPECT_ERROR(DTypeError, store.read(key, array({0.0})), "ids", "float64");
  }
}

DEVICE_TEST(FeatureStore, KeepsKindsAndTypesApart) {
  const EdgeType writes{"author", "writes", "paper"};
  const std::vector keys{x_key(), FeatureKey::node("x", NodeType{""}), FeatureKey::node("x", NodeType{"paper"}),
                         FeatureKey::edge("x"), FeatureKey::edge("x", writes)};
  FeatureStore store;
  store.add(x_key(), array({-1}));  // to be replaced
  for (std::size_t i = 0; i < keys.size(); ++i) store.add(keys[i], full({1}, i));
  EXPECT_EQ(store.keys(), keys);
  for (std::size_t i = 0; i < keys.size(); ++i) EXPECT_TRUE(same(store.read(keys[i], array({0})), full({1}, i)));
  EXPECT_FALSE(store.contains(FeatureKey::edge("x", {"author", "reads", "paper"})));
  EXPECT_EQ((std::ostringstream() << keys.back()).str(), "edge feature 'x' of type (author, writes, paper)");
}

CPU_TEST(FeatureStore, PointsAtTheNearestKey) {
  FeatureStore store;
  const auto read = [&](const FeatureKey& key) { return store.read(key, array({0})); };
  EXPECT_ERROR(KeyError, read(x_key()), "'x'", "empty");
  store.add(FeatureKey::node("area"), ones({1}));
  store.add(FeatureKey::node("label"), ones({1}));
  store.add(FeatureKey::edge("weight"), ones({1}));
  store.add(FeatureKey::node("x", NodeType{"author"}), ones({1}));
  store.add(FeatureKey::node("x", NodeType{"paper"}), ones({1}));
  EXPECT_ERROR(KeyError, read(FeatureKey::node("lable")), "no node feature 'lable'", "nearest is node feature 'label'.",
               "'area'", "edge feature 'weight'", "'author'", "'paper'");
  EXPECT_ERROR(KeyError, read(FeatureKey::node("weight")), "nearest is edge feature 'weight'.");
  EXPECT_ERROR(KeyError, read(FeatureKey::node("x", NodeType{"papers"})),
               "nearest is node feature 'x' of type 'paper'");
}

DEVICE_TEST(FeatureStore, TakesAGraphsFieldsAndPassesGradientsOn) {
  Tape tape;
  const GpuArray x = tape.watch(ones({2}));
  const FeatureStore store(FeaturedGraph(Graph(2, array({0}), array({1})), {{"x", x}}, {{"w", ones({1})}}));
  EXPECT_EQ(store.keys(), (std::vector{x_key(), FeatureKey::edge("w")}));
  EXPECT_TRUE(holds(tape.gradients(sum(store.read(x_key(), array({1, 1}))))[x], {2}, {0, 2}));
}

}  // namespace
}  // namespace weft::test
