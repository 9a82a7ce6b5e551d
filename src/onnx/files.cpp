#include "onnx/files.hpp"

#include <charconv>
#include <fstream>
#include <utility>

#include "onnx/program.hpp"

namespace weft::onnx {
namespace {

namespace fs = std::filesystem;

// A pipe or a device is refused, since it might never end.
Index size_of_file(const std::string& context, const fs::path& path) {
  std::error_code error;
  const auto size = static_cast<Index>(fs::file_size(path, error));
  if (error) fail<IoError>("{}: cannot read it as a regular file: {}", context, error.message());
  return size;
}

std::string bytes_at(const std::string& context, const fs::path& path, Index offset, Index count) {
  std::string bytes(count, '\0');
  if (!std::ifstream(path, std::ios::binary).seekg(offset).read(bytes.data(), count))
    fail<IoError>("{}: cannot read it", context);
  return bytes;
}

bool is_within(const fs::path& folder, const fs::path& path) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

std::string read_model_file(const std::string& context, const std::string& path) {
  const Index size = size_of_file(context, path);
  if (size > most_file_bytes) {
    fail<FormatError>("{}: the file has {} bytes, but a model has under 2 GiB; save its weights as external data",
                      context, size);
  }
  return bytes_at(context, path, 0, size);
}

ExternalData::ExternalData(std::string context, const std::string& model_path) : context_(std::move(context)) {
  std::error_code error;
  folder_ = fs::canonical(fs::absolute(model_path, error).parent_path(), error);
  if (!error) real_folder_ = fs::canonical(model_path, error).parent_path();
  if (error) fail<IoError>("{}: cannot find the file's folder: {}", context_, error.message());
}

fs::path ExternalData::resolve(const std::string& location) const {
  const fs::path named = (folder_ / location).lexically_normal();
  if (!location.empty() && location.find('\0') == std::string::npos && fs::path(location).is_relative() &&
      is_within(folder_, named)) {
    std::error_code error;
    fs::path real = fs::canonical(named, error);
    if (error) fail<IoError>("{}: cannot read the weights in {}: {}", context_, named.string(), error.message());
    if (is_within(folder_, real) || is_within(real_folder_, real)) return real;
  }
  fail<FormatError>("{}: external weights must have a relative location that stays in the model's folder, not '{}'",
                    context_, location.c_str());
}

std::string ExternalData::read(const std::map<std::string, std::string>& entries, Index count) {
  const auto number = [&](const char* key, Index otherwise) {
    if (!entries.contains(key)) return otherwise;
    const std::string& text = entries.at(key);
    Index value = -1;
    const char* end = text.data() + text.size();
    if (std::from_chars(text.data(), end, value).ptr != end || value < 0)
      fail<FormatError>("{}: the {} of external weights must be a count of bytes, not '{}'", context_, key, text);
    return value;
  };
  const fs::path path = resolve(entries.contains("location") ? entries.at("location") : "");
  const std::string in_weights = context_ + ": " + path.string();
  const Index size = size_of_file(in_weights, path), offset = number("offset", 0), length = number("length", count);
  if (length != count || length > size - offset) {
    fail<FormatError>("{}: a weight of {} bytes is said to be the {} from offset {} of {}, which has {}", context_,
                      count, length, offset, path.string(), size);
  }
  // Tied weights may share their bytes, but a small file must not fill the memory.
  constexpr Index most_times = 4;
  if ((bytes_read_[path] += count) / most_times > size)
    fail<FormatError>("{}: the weights in {} add up to over {} times its size", context_, path.string(), most_times);
  return bytes_at(in_weights, path, offset, count);
}

}  // namespace weft::onnx
