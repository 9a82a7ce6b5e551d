// safetensors for the library's own files, which are read in two steps and report errors in their own name.
#pragma once

#include "io/safetensors_header.hpp"

namespace weft::io {

// The rest of a file whose header has been read.
Fields read_safetensors_arrays(InputFile& file, const SafetensorsHeader& header, Device device);
void write_safetensors(const char* op, const std::string& path, const Fields& arrays, const Metadata& metadata);

}  // namespace weft::io
