// A file's text, a piece at a time: unzipped, in UTF-8, and with every line end as \n.
#pragma once

#include <iconv.h>
#include <zlib.h>

#include <memory>
#include <string>

#include "io/file.hpp"

namespace weft::io {

class TextSource {
 public:
  // ValueError if iconv does not know the encoding. It is null for an op without that option, which takes UTF-8.
  TextSource(const char* op, const std::string& path, const std::string* encoding);

  const std::string& context() const { return file_.context(); }
  // Adds the next piece to `text`, which may be nothing. False once the end or a fault has been reached.
  bool append_to(std::string& text);
  // Why the text stopped short, if it did.
  const std::string& fault() const { return fault_; }

 private:
  void feed(std::string packed);
  std::string inflate_piece();

  InputFile file_;
  std::string invalid_, fault_;  // the error for bytes that are not text, and the error that was met
  std::unique_ptr<void, int (*)(iconv_t)> converter_;
  z_stream stream_ = {};
  std::unique_ptr<z_stream, int (*)(z_stream*)> gzip_{nullptr, inflateEnd};  // gzread would take damage for the end
  int status_ = Z_OK;
  std::string packed_, bytes_;  // still to be inflated, and to be decoded
  bool at_start_ = true, at_end_ = false, after_return_ = false;
};

}  // namespace weft::io
