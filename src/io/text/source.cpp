#include "io/text/source.hpp"

#include <iconv.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <string_view>
#include <utility>

#include "base/fail.hpp"

namespace weft::io {
namespace {

using namespace std::string_view_literals;

constexpr Index piece_bytes = 1 << 16;
constexpr std::string_view gzip_magic = "\x1f\x8b";

struct Mark {
  std::string_view bytes;
  const char* encoding;
};
// UTF-32's first mark starts with UTF-16's.
constexpr std::array<Mark, 5> marks = {{{"\xef\xbb\xbf"sv, "UTF-8"},
                                        {"\xff\xfe\0\0"sv, "UTF-32LE"},
                                        {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                        {"\xff\xfe"sv, "UTF-16LE"},
                                        {"\xfe\xff"sv, "UTF-16BE"}}};

}  // namespace

// gzread would take a damaged member after the first for the end of the file.
class TextSource::Unzipper {
 public:
  explicit Unzipper(std::string start) {
    constexpr int gzip_window = 16 + MAX_WBITS;
    if (inflateInit2(&stream_, gzip_window) != Z_OK) fail<OutOfMemory>("gzip: zlib cannot start");
    feed(std::move(start));
  }
  Unzipper(const Unzipper&) = delete;
  Unzipper& operator=(const Unzipper&) = delete;
  ~Unzipper() { inflateEnd(&stream_); }

  // A whole piece, except at the end.
  std::string next(TextSource& source) {
    std::string piece(piece_bytes, '\0');
    stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream_.avail_out = piece_bytes;
    while (stream_.avail_out > 0 && fault_.empty()) {
      if (stream_.avail_in == 0) feed(source.read_piece());
      if (status_ == Z_STREAM_END) {
        if (stream_.avail_in == 0) break;
        inflateReset(&stream_);
      }
      status_ = inflate(&stream_, Z_NO_FLUSH);
      if (status_ == Z_BUF_ERROR) {
        fault_ = "the gzip data is cut short";
      } else if (status_ != Z_OK && status_ != Z_STREAM_END) {
        fault_ = fmt::format("the gzip data is damaged ({})", stream_.msg != nullptr ? stream_.msg : zError(status_));
      }
    }
    piece.resize(piece_bytes - stream_.avail_out);
    if (piece.empty()) source.fault_ = {fault_};
    return piece;
  }

 private:
  void feed(std::string input) {
    input_ = std::move(input);
    stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
    stream_.avail_in = static_cast<uInt>(input_.size());
  }

  z_stream stream_ = {};
  int status_ = Z_OK;
  std::string input_, fault_;
};

class TextSource::Decoder {
 public:
  Decoder(const char* op, const std::string& encoding)
      : encoding_(encoding), converter_(iconv_open("UTF-8", encoding.c_str())) {
    if (reinterpret_cast<std::intptr_t>(converter_) == -1) {
      fail<ValueError>("{}: the encoding '{}' is unknown", op, encoding);
    }
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { iconv_close(converter_); }

  // A character that `bytes` ends in the middle of waits for the next call.
  std::string decode(const std::string& bytes, bool is_last, Fault& fault) {
    waiting_ += bytes;
    constexpr std::size_t most_growth = 4;
    std::string text(most_growth * (waiting_.size() + 1), '\0');
    char *in = waiting_.data(), *out = text.data();
    std::size_t in_left = waiting_.size(), out_left = text.size();
    iconv(converter_, &in, &in_left, &out, &out_left);
    if (in_left > 0 && (errno == EILSEQ || is_last) && fault.cause.empty()) {
      fault = {"the text is not valid " + encoding_, "set encoding"};
    }
    if (is_last) iconv(converter_, nullptr, nullptr, &out, &out_left);
    waiting_.erase(0, waiting_.size() - in_left);
    text.resize(text.size() - out_left);
    return text;
  }

 private:
  std::string encoding_, waiting_;
  iconv_t converter_;
};

TextSource::TextSource(const char* op, const std::string& path, const std::string& encoding) : file_(op, path) {
  ahead_ = read_piece();
  if (ahead_.starts_with(gzip_magic)) {
    unzipper_ = std::make_unique<Unzipper>(ahead_);
    ahead_ = next_bytes();
  }
  std::string actual = encoding;
  for (const Mark& mark : marks) {
    if (!ahead_.starts_with(mark.bytes)) continue;
    actual = mark.encoding;
    ahead_.erase(0, mark.bytes.size());
    if (ahead_.empty()) ahead_ = next_bytes();
    break;
  }
  if (actual != "UTF-8") decoder_ = std::make_unique<Decoder>(op, actual);
}

TextSource::~TextSource() = default;

std::string TextSource::read_piece() {
  std::string piece(piece_bytes, '\0');
  piece.resize(file_.read(piece.data(), piece_bytes));
  return piece;
}

std::string TextSource::next_bytes() { return unzipper_ ? unzipper_->next(*this) : read_piece(); }

void TextSource::unify_line_ends(std::string& piece) {
  if (!after_return_ && piece.find('\r') == std::string::npos) return;
  std::size_t kept = 0;
  for (const char c : piece) {
    if (c != '\n' || !after_return_) piece[kept++] = c == '\r' ? '\n' : c;
    after_return_ = c == '\r';
  }
  piece.resize(kept);
}

bool TextSource::append_to(std::string& text) {
  if (ahead_.empty() || !fault_.cause.empty()) return false;
  std::string piece = std::exchange(ahead_, next_bytes());
  if (decoder_) piece = decoder_->decode(piece, ahead_.empty(), fault_);
  if (const std::size_t null = piece.find('\0'); null != std::string::npos) {
    fault_ = {"it holds a null character, so it is not text", "for UTF-16 without a byte-order mark, set encoding"};
    piece.resize(null);
  }
  unify_line_ends(piece);
  text += piece;
  return true;
}

}  // namespace weft::io
