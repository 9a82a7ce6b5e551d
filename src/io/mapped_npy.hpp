// A .npy file that is mapped into memory, and read by rows.
#pragma once

#include <ctime>
#include <memory>
#include <string>

#include "io/file.hpp"
#include "io/npy_header.hpp"
#include "weft/array/gpu_array.hpp"

namespace weft::io {

class MappedNpy {
 public:
  // FormatError unless the file holds exactly one array that load_npy would read.
  MappedNpy(const char* op, const std::string& path);

  const Shape& shape() const { return header_.shape; }

  // Whether the file holds the array as Weft would, so that its elements need no converting.
  bool is_native() const;
  // For a native file, or one that Weft wrote. It keeps the mapping alive.
  GpuArray whole() const;
  // For any file: the bytes as (outer, rows, inner), and the array of some rows that were gathered from them.
  GpuArray bytes_by_row() const;
  GpuArray convert(const GpuArray& gathered) const;

  // IoError if the file has been written to since it was mapped.
  void check_unchanged() const;

 private:
  InputFile file_;
  std::timespec modified_;
  std::shared_ptr<const void> mapping_;
  std::string header_bytes_;
  NpyHeader header_;
  DType dtype_ = DType::float32;
  Index element_bytes_ = 0;
  GpuArray bytes_;
};

}  // namespace weft::io
