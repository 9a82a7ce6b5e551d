#include "io/text/lines.hpp"

namespace weft::io {

Lines::Lines(const char* op, const std::string& path, const CsvOptions* options)
    : source_(op, path, options != nullptr ? &options->encoding : nullptr),
      origin_{source_.context(), options != nullptr} {
  if (options != nullptr) skipped_ = options->skip_lines;
  std::sort(skipped_.begin(), skipped_.end());
  if (!skipped_.empty() && skipped_.front() < 1) {
    fail<ValueError>("{}: skip_lines counts from 1, but holds {}", op, skipped_.front());
  }
}

std::optional<std::string_view> Lines::next() {
  auto line = next_of_all();
  while (line && std::binary_search(skipped_.begin(), skipped_.end(), number_)) line = next_of_all();
  return line;
}

std::optional<std::string_view> Lines::next_of_all() {
  std::size_t end = text_.find('\n', at_);
  while (end == std::string::npos && text_.size() - at_ <= most_bytes_) {
    if (!keeps_) {
      text_.erase(0, at_);
      at_ = 0;
    }
    const std::size_t searched = text_.size();
    if (!source_.append_to(text_)) {
      if (!source_.fault().empty()) Place{origin_, number_ + 1}.fail(source_.fault());
      if (at_ == text_.size()) return std::nullopt;
      end = text_.size();
    } else {
      end = text_.find('\n', searched);
    }
  }
  if (end - at_ > most_bytes_) {
    Place{origin_, number_ + 1}.fail(fmt::format("the line is over the limit of {} bytes", most_bytes_));
  }
  start_ = at_;
  was_ended_ = end < text_.size();
  at_ = was_ended_ ? end + 1 : end;
  ++number_;
  return std::string_view(text_.data() + start_, end - start_);
}

}  // namespace weft::io
