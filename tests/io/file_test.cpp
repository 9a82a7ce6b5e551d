#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <thread>

#include "io/files.hpp"
#include "weft/io/npy.hpp"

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

void save_as_npz(const std::string& path, const GpuArray& x) { save_npz(path, {{"x", x}}); }

CPU_TEST(Files, APathThatCannotBeReadIsAnIoError) {
  const Scratch scratch;
  EXPECT_ERROR(IoError, load_npy(scratch.path("missing")), "load_npy", scratch.path("missing"), "No such file");
  EXPECT_ERROR(IoError, load_npz(scratch.path("missing")), "load_npz", scratch.path("missing"), "No such file");
  EXPECT_ERROR(IoError, load_npy(scratch.path("")), "Is a directory");
  EXPECT_ERROR(IoError, load_npz(scratch.path("")), "Is a directory");
  EXPECT_ERROR(IoError, load_npy(numpy_file("int32.npy") + '\0' + "x"), "null character");
}

CPU_TEST(Files, APathThatCannotBeWrittenIsAnIoError) {
  const Scratch scratch;
  fs::create_symlink("loop", scratch.path("loop"));
  ASSERT_EQ(mkfifo(scratch.path("pipe").c_str(), S_IRWXU), 0);
  for (const auto save : {save_npy, save_as_npz}) {
    EXPECT_ERROR(IoError, save(scratch.path("missing/x"), cube()), "save_np", "missing/x", "No such file");
    EXPECT_ERROR(IoError, save(scratch.path(""), cube()), "Is a directory");
    EXPECT_ERROR(IoError, save(scratch.path("loop"), cube()), "symbolic links");
    EXPECT_ERROR(IoError, save(scratch.path("pipe"), cube()), "Not a regular file");
    EXPECT_ERROR(IoError, save("", cube()), "No such file");
  }
  EXPECT_EQ(scratch.file_count(), 2);
}

CPU_TEST(Files, AFailedSaveLeavesTheOldFileAndNoOther) {
  const Scratch scratch;
  const std::string path = scratch.file_with("old");
  for (const auto save : {save_npy, save_as_npz}) {
    for (const Index size : {200, 100'000}) {
      const auto error = thrown_by([&] {
        const FileSizeLimit limit(500);
        save(path, zeros({size}));
      });
      EXPECT_TRUE(is_error(error, typeid(IoError), {path, "File too large"}));
      EXPECT_EQ(bytes_of(path), "old");
      EXPECT_EQ(scratch.file_count(), 1);
    }
  }
}

CPU_TEST(Files, ASaveKeepsLinksAndPermissions) {
  const auto permissions = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  for (const auto save : {save_npy, save_as_npz}) {
    const Scratch scratch;
    const std::string path = scratch.file_with("old");
    fs::permissions(path, permissions);
    fs::create_symlink("given", scratch.path("link"));
    save(scratch.path("link"), cube());
    save(scratch.path("plain"), cube());
    EXPECT_TRUE(fs::is_symlink(scratch.path("link")));
    EXPECT_EQ(bytes_of(path), bytes_of(scratch.path("plain")));
    EXPECT_EQ(fs::status(path).permissions(), permissions);
  }
}

CPU_TEST(Files, AReaderSeesOneWholeFileWhileOthersSave) {
  const Scratch scratch;
  const std::string path = scratch.path("shared");
  const auto saver = [&](int value) {
    for (int i = 0; i < 10; ++i) save_npy(path, full({100'000}, value));
  };
  save_npy(path, full({100'000}, 1));
  const std::jthread first(saver, 2), second(saver, 3);
  for (int i = 0; i < 20; ++i) {
    const Values seen = values(load_npy(path));
    EXPECT_TRUE(seen == Values(100'000, seen.front()));
  }
}

}  // namespace
}  // namespace weft::test
