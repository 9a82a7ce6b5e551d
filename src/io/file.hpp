// Reading and replacing files. Every failure is an IoError whose message starts with the op and the path.
#pragma once

#include <filesystem>
#include <string>

#include "weft/base/dtype.hpp"

namespace weft::io {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();
  int number() const { return number_; }

 private:
  int number_;
};

class InputFile {
 public:
  InputFile(const char* op, const std::string& path);

  // The op and the path, for the start of a message.
  const std::string& context() const { return context_; }
  int descriptor() const { return descriptor_.number(); }
  // Zero for a pipe.
  Index size() const { return size_; }
  // The bytes read: fewer than `count` only at the end.
  Index read(void* bytes, Index count);
  std::string read(Index count);

 private:
  std::string context_;
  Descriptor descriptor_;
  Index size_ = 0;
};

// A file that takes the place of `path` only once it is whole and on disk. Until then it has no name, so that a process
// that is killed leaves nothing behind; on a file system that cannot do that, it has a temporary one.
// It follows symbolic links, and keeps an old file's permissions and, where it may, its owner and group.
class AtomicFile {
 public:
  AtomicFile(const char* op, const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  const std::string& context() const { return context_; }
  int descriptor() const { return descriptor_.number(); }
  // A path that opens it, until the commit.
  std::filesystem::path temporary() const;
  void append(const void* bytes, Index count);
  void commit();

 private:
  int create(const std::string& path);

  std::string context_;
  std::filesystem::path target_, name_;  // the name is empty while it has none
  Descriptor descriptor_;
};

}  // namespace weft::io
