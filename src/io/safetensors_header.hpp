// The start of a safetensors file: the length of a JSON header, and the header, which says where each array lies.
#pragma once

#include <string>
#include <vector>

#include "io/file.hpp"
#include "io/stored_types.hpp"
#include "weft/io/safetensors.hpp"

namespace weft::io {

struct SafetensorsEntry {
  std::string name;
  const StoredType* type = nullptr;  // null for complex numbers and floats of under 8 bits
  Shape shape = {};
  Index begin = 0, end = 0;  // in the bytes after the header
};

struct SafetensorsHeader {
  std::vector<SafetensorsEntry> entries;  // in the order of their bytes
  Metadata metadata;
};

// FormatError unless the entries fill the rest of the file exactly.
SafetensorsHeader read_safetensors_header(InputFile& file);
// The bytes that come before the arrays, padded to a multiple of 8.
std::string encode_safetensors_header(const std::string& context, const SafetensorsHeader& header);

}  // namespace weft::io
