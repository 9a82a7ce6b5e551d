#include "io/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>

#include "base/fail.hpp"

namespace weft::io {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_with(int error, const std::string& context) {
  fail<IoError>("{}: {}", context, std::generic_category().message(error));
}

// The result of a system call, which is made again if a signal interrupts it.
template <class Call>
auto checked(const std::string& context, Call call) {
  for (;;) {
    const auto result = call();
    if (result >= 0) return result;
    if (errno != EINTR) fail_with(errno, context);
  }
}

std::string context_of(const char* op, const std::string& path) {
  if (path.find('\0') != std::string::npos) fail<IoError>("{}: the path holds a null character", op);
  return fmt::format("{}: '{}'", op, path);
}

// Also where the last link leads to a file that is yet to be made.
fs::path followed(const std::string& context, fs::path path) {
  constexpr int most_links = 40;
  for (int links = 0; links < most_links; ++links) {
    std::error_code not_a_link;
    const fs::path next = fs::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / next;
  }
  fail_with(ELOOP, context);
}

fs::path folder_of(const fs::path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

// Calls make(name) with temporary names beside `target`, until it finds one that is free. Returns that.
template <class Make>
fs::path with_free_name(const std::string& context, const fs::path& target, const Make& make) {
  static std::atomic<Index> serial = 0;
  for (;;) {
    fs::path name = folder_of(target) / fmt::format(".weft-{}-{}.tmp", getpid(), serial++);
    if (make(name.c_str()) >= 0) return name;
    if (errno != EEXIST && errno != EINTR) fail_with(errno, context);
  }
}

constexpr const char* own_descriptors = "/proc/self/fd";

// A scope in which signals to this thread wait.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_ = {};
};

// As far as the file system and the user's rights allow. No data is lost otherwise.
void copy_access(const struct stat& old, const Descriptor& file) {
  constexpr auto same_owner = static_cast<uid_t>(-1);
  for (const uid_t owner : {old.st_uid, same_owner}) {
    if (fchown(file.number(), owner, old.st_gid) == 0) break;
  }
  fchmod(file.number(), old.st_mode & ACCESSPERMS);
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

InputFile::InputFile(const char* op, const std::string& path)
    : context_(context_of(op, path)),
      descriptor_(checked(context_, [&] { return open(path.c_str(), O_RDONLY | O_CLOEXEC); })) {
  struct stat status = {};
  checked(context_, [&] { return fstat(descriptor_.number(), &status); });
  if (S_ISDIR(status.st_mode)) fail_with(EISDIR, context_);
  size_ = status.st_size;
}

std::string InputFile::read(Index count) {
  std::string bytes(count, '\0');
  bytes.resize(read(bytes.data(), count));
  return bytes;
}

Index InputFile::read(void* bytes, Index count) {
  Index done = 0;
  while (done < count) {
    char* const rest = static_cast<char*>(bytes) + done;
    const Index got = checked(context_, [&] { return ::read(descriptor_.number(), rest, count - done); });
    if (got == 0) break;
    done += got;
  }
  return done;
}

AtomicFile::AtomicFile(const char* op, const std::string& path)
    : context_(context_of(op, path)), target_(followed(context_, path)), descriptor_(create(path)) {}

int AtomicFile::create(const std::string& path) {
  mode_t mode = DEFFILEMODE;
  // Renaming would replace a device or a write-protected file without complaint.
  if (struct stat old = {}; stat(path.c_str(), &old) == 0) {
    if (S_ISDIR(old.st_mode)) fail_with(EISDIR, context_);
    if (!S_ISREG(old.st_mode)) fail<IoError>("{}: Not a regular file", context_);
    checked(context_, [&] { return access(target_.c_str(), W_OK); });
    mode = (old.st_mode & DEFFILEMODE) | S_IRUSR | S_IWUSR;
  } else if (errno != ENOENT) {
    fail_with(errno, context_);  // such as a stranger's link in /tmp, which the system will not follow
  }
  int file = -1;
  if (access(own_descriptors, X_OK) == 0)
    file = open(folder_of(target_).c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  if (file >= 0) return file;
  name_ = with_free_name(context_, target_, [&](const char* name) {
    return file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  });
  return file;
}

AtomicFile::~AtomicFile() {
  if (!name_.empty()) unlink(name_.c_str());
}

fs::path AtomicFile::temporary() const {
  return name_.empty() ? fs::path(own_descriptors) / std::to_string(descriptor()) : name_;
}

void AtomicFile::append(const void* bytes, Index count) {
  for (Index done = 0; done < count;) {
    const char* const rest = static_cast<const char*>(bytes) + done;
    done += checked(context_, [&] { return write(descriptor(), rest, count - done); });
  }
}

void AtomicFile::commit() {
  if (struct stat old = {}; stat(target_.c_str(), &old) == 0) copy_access(old, descriptor_);
  checked(context_, [&] { return fsync(descriptor()); });
  {
    const SignalsBlocked briefly;  // no call gives a file a name that is taken, so it needs another for an instant
    const fs::path from = temporary();
    const auto link_as = [&](const char* name) {
      return linkat(AT_FDCWD, from.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
    };
    if (name_.empty()) name_ = with_free_name(context_, target_, link_as);
    checked(context_, [&] { return std::rename(name_.c_str(), target_.c_str()); });
    name_.clear();
  }
  // Some file systems cannot sync a folder. A crash may then bring back the old file, which is whole too.
  const Descriptor folder(open(folder_of(target_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.number() >= 0) fsync(folder.number());
}

}  // namespace weft::io
