#include "io/text/source.hpp"

#include <cerrno>
#include <cstdint>
#include <utility>

#include "base/fail.hpp"
#include "io/other_formats.hpp"

namespace weft::io {
namespace {

constexpr Index piece_bytes = 1 << 16;

iconv_t open_converter(const char* op, const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1)
    fail<ValueError>("{}: the encoding '{}' is unknown", op, encoding);
  return converter;
}

}  // namespace

TextSource::TextSource(const char* op, const std::string& path, const std::string* encoding)
    : file_(op, path),
      invalid_(encoding != nullptr
                   ? "the text is not valid " + *encoding + R"(; set encoding, such as "CP1252" or "UTF-16")"
                   : "the text is not valid UTF-8; convert the file to that"),
      converter_(open_converter(op, encoding != nullptr ? *encoding : "UTF-8"), iconv_close),
      bytes_(file_.read(piece_bytes)) {
  if (bytes_.starts_with("\x1f\x8b")) {
    if (inflateInit2(&stream_, 16 + MAX_WBITS) != Z_OK) fail<OutOfMemory>("gzip: zlib cannot start");
    gzip_.reset(&stream_);
    feed(std::move(bytes_));
    bytes_ = inflate_piece();
  }
  refuse_other_format(context(), bytes_);
}

void TextSource::feed(std::string packed) {
  packed_ = std::move(packed);
  stream_.next_in = reinterpret_cast<Bytef*>(packed_.data());
  stream_.avail_in = static_cast<uInt>(packed_.size());
}

// Damage becomes the fault once all that came before it has been given out.
std::string TextSource::inflate_piece() {
  std::string piece(piece_bytes, '\0');
  stream_.next_out = reinterpret_cast<Bytef*>(piece.data());
  stream_.avail_out = piece_bytes;
  while (stream_.avail_out > 0 && (status_ == Z_OK || status_ == Z_STREAM_END)) {
    if (stream_.avail_in == 0) feed(file_.read(piece_bytes));
    if (status_ == Z_STREAM_END && stream_.avail_in == 0) break;
    if (status_ == Z_STREAM_END) inflateReset(&stream_);
    status_ = inflate(&stream_, Z_NO_FLUSH);
  }
  piece.resize(piece_bytes - stream_.avail_out);
  if (piece.empty() && status_ != Z_STREAM_END)
    fault_ = status_ == Z_BUF_ERROR ? "the gzip data is cut short" : "the gzip data is damaged";
  return piece;
}

bool TextSource::append_to(std::string& text) {
  if (at_end_ || !fault_.empty()) return false;
  const std::string ahead = gzip_ ? inflate_piece() : file_.read(piece_bytes);
  at_end_ = ahead.empty();
  std::string piece(4 * bytes_.size(), '\0');
  char *in = bytes_.data(), *out = piece.data();
  std::size_t in_left = bytes_.size(), out_left = piece.size();
  iconv(converter_.get(), &in, &in_left, &out, &out_left);
  const bool is_invalid = in_left > 0 && (errno == EILSEQ || at_end_);  // else a character goes on in the next piece
  bytes_ = bytes_.substr(bytes_.size() - in_left) + ahead;
  piece.resize(piece.size() - out_left);
  const std::size_t null = piece.find('\0');
  if ((is_invalid && fault_.empty()) || null != std::string::npos) fault_ = invalid_;

  std::string_view rest = std::string_view(piece).substr(0, null);
  if (std::exchange(at_start_, false) && rest.starts_with("\ufeff")) rest.remove_prefix(3);
  while (!rest.empty()) {
    if (after_return_ && rest.front() == '\n') rest.remove_prefix(1);
    const std::size_t end = rest.find('\r');
    after_return_ = end != std::string::npos;
    text.append(rest.substr(0, end)).append(after_return_ ? "\n" : "");
    rest.remove_prefix(after_return_ ? end + 1 : rest.size());
  }
  return true;
}

}  // namespace weft::io
