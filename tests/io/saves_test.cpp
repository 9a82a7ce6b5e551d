// What holds for every call that writes a file.
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <functional>

#include "io/files.hpp"
#include "weft/display/plots.hpp"
#include "weft/graph/io/graph_file.hpp"
#include "weft/graph/partition/partition.hpp"
#include "weft/io/npy.hpp"
#include "weft/io/safetensors.hpp"
#include "weft/nn/chain.hpp"
#include "weft/nn/layers/linear.hpp"
#include "weft/nn/optim/adam.hpp"
#include "weft/nn/training/checkpoints.hpp"

namespace weft::test {
namespace {

namespace fs = std::filesystem;

// A scope in which writes fail beyond a size, as they do on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : old_handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &old_limit_);
    const rlimit limit = {bytes, old_limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &old_limit_);
    std::signal(SIGXFSZ, old_handler_);
  }

 private:
  void (*old_handler_)(int);
  rlimit old_limit_ = {};
};

// Each writes one file into a folder, and the same bytes each time.
using Save = std::function<void(const Scratch& folder)>;

std::vector<std::pair<const char*, Save>> every_save() {
  static constexpr Index nodes = 3000;
  const GpuArray x = ones({nodes, 2});
  const Graph graph(nodes, arange(nodes - 1), arange(nodes - 1) + 1);
  const HeteroGraph typed({{"a", {nodes, {{"x", x}}}}}, {{{"a", "to", "a"}, {graph}}});
  const auto model = std::make_shared<nn::Chain>(nn::Linear(2, 2));
  return {{"save_npy", [=](const Scratch& in) { save_npy(in.path("file"), x); }},
          {"save_npz",
           [=](const Scratch& in) {
             save_npz(in.path("file"), {{"x", x}, {"y", x}});
           }},
          {"save_npz", [](const Scratch& in) { save_npz(in.path("file"), {}); }},
          {"save_svg", [](const Scratch& in) { save_svg(in.path("file"), Svg{std::string(1000, 'x')}); }},
          {"save_safetensors",
           [=](const Scratch& in) {
             save_safetensors(in.path("file"), {{"x", x}, {"y", x}});
           }},
          {"save_checkpoint",
           [=](const Scratch& in) { nn::save_checkpoint(in.path("file"), *model, nn::Adam(model->parameters())); }},
          {"save_graph",
           [=](const Scratch& in) {
             save_graph(in.path("file"), FeaturedGraph(graph, {{"x", x}}));
           }},
          {"save_graph", [=](const Scratch& in) { save_graph(in.path("file"), typed); }},
          {"partition", [=](const Scratch& in) { partition(graph, 2, {.cache_dir = in.path("")}); }},
          {"infer_by_layer",
           [=](const Scratch& in) { model->infer_by_layer(graph, x, {.batch_size = 1000, .file = in.path("file")}); }}};
}

// Where `save` writes, there is then a file that says "old".
struct OldFile {
  explicit OldFile(const Save& save) {
    save(folder);
    path = fs::directory_iterator(folder.path(""))->path();
    saved_bytes = bytes_of(path);
    std::ofstream(path) << "old";
  }

  Scratch folder;
  std::string path, saved_bytes;
};

// Once for all instruction sets, so not as CPU_TEST.
TEST(Saves, OnAFullDiskLeaveTheOldFileAndNoOther) {
  for (const auto& named : every_save()) {
    const OldFile old(named.second);
    const std::size_t size = old.saved_bytes.size();
    for (const std::size_t room : {std::size_t{0}, std::size_t{9}, size / 2, size - 1}) {
      TRACE(named.first << " with room for " << room << " of " << size << " bytes");
      const auto error = thrown_by([&] {
        const FileSizeLimit limit(room);
        named.second(old.folder);
      });
      EXPECT_TRUE(
          is_error(error, typeid(IoError), {named.first, fs::path(old.path).filename().string(), "File too large"}));
      EXPECT_EQ(bytes_of(old.path), "old");
      EXPECT_EQ(old.folder.file_count(), 1);
    }
  }
}

TEST(Saves, KeepLinksPermissionsAndOwners) {
  constexpr mode_t permissions = S_IRUSR | S_IWUSR | S_IWGRP;
  // Only root can give a file away.
  const uid_t owner = geteuid() == 0 ? 1 : geteuid();
  const gid_t group = geteuid() == 0 ? 2 : getegid();
  for (const auto& [name, save] : every_save()) {
    TRACE(name);
    const OldFile old(save);
    const std::string linked = old.folder.path("linked");
    fs::rename(old.path, linked);
    fs::create_symlink("linked", old.path);
    ASSERT_EQ(chmod(linked.c_str(), permissions), 0);
    const bool is_given = chown(linked.c_str(), owner, group) == 0;
    save(old.folder);
    EXPECT_TRUE(fs::is_symlink(old.path));
    EXPECT_TRUE(bytes_of(linked) == old.saved_bytes);
    EXPECT_EQ(old.folder.file_count(), 2);
    struct stat status = {};
    ASSERT_EQ(stat(linked.c_str(), &status), 0);
    EXPECT_EQ(status.st_mode & ACCESSPERMS, permissions);
    EXPECT_TRUE(!is_given || (status.st_uid == owner && status.st_gid == group));
  }
}

}  // namespace
}  // namespace weft::test
