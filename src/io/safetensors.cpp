#include "weft/io/safetensors.hpp"

#include <algorithm>
#include <cstdint>

#include "array/raw.hpp"
#include "base/fail.hpp"
#include "io/safetensors.hpp"

namespace weft {
namespace io {
namespace {

constexpr Index chunk_size = 1 << 15;

GpuArray read_array(InputFile& file, const SafetensorsEntry& entry) {
  const StoredType& type = *entry.type;
  GpuArray array = raw::empty(file.context().c_str(), entry.shape, type.dtype, Device::cpu());
  std::vector<std::byte> chunk(std::min(array.size(), chunk_size) * type.bytes);
  for (Index done = 0; done < array.size(); done += chunk_size) {
    const Index size = std::min(chunk_size, array.size() - done);
    if (file.read(chunk.data(), size * type.bytes) < size * type.bytes) {
      fail<FormatError>("{}: it ends within '{}'", file.context(), entry.name);
    }
    type.widen(chunk.data(), size, raw::data<std::byte>(array) + done * element_size(type.dtype));
  }
  const auto bounds = raw::host_bounds(raw::data(array), array.size(), array.dtype());
  if (type.tag == "U64" && bounds && bounds->low < 0) {
    fail<FormatError>("{}: the value {} in '{}' does not fit int64", file.context(),
                      static_cast<std::uint64_t>(bounds->low), entry.name);
  }
  raw::set_bounds(array, bounds);
  return array;
}

}  // namespace

Fields read_safetensors_arrays(InputFile& file, const SafetensorsHeader& header, Device device) {
  Fields arrays;
  for (const SafetensorsEntry& entry : header.entries)
    arrays[entry.name] = raw::transfer(read_array(file, entry), device);
  return arrays;
}

void write_safetensors(const char* op, const std::string& path, const Fields& arrays, const Metadata& metadata) {
  SafetensorsHeader header{{}, metadata};
  Index end = 0;
  // With the widest elements first, every array is aligned for a reader that maps the file.
  for (const int width : {8, 4, 1}) {
    for (const auto& [name, array] : arrays) {
      if (element_size(array.dtype()) != width) continue;
      const Index begin = end;
      if (__builtin_add_overflow(begin, array.size() * width, &end)) {
        fail<ValueError>("{}: the arrays have too many elements for 64-bit sizes", op);
      }
      header.entries.push_back({name, &stored_type_for(array.dtype()), array.shape(), begin, end});
    }
  }
  AtomicFile file(op, path);
  const std::string start = encode_safetensors_header(file.context(), header);
  file.append(start.data(), std::ssize(start));
  for (const SafetensorsEntry& entry : header.entries) {
    const GpuArray elements = raw::dense(raw::transfer(arrays.at(entry.name), Device::cpu()));
    file.append(raw::data(elements), entry.end - entry.begin);
  }
  file.commit();
}

}  // namespace io

Fields load_safetensors(const std::string& path, Device device) {
  io::InputFile file("load_safetensors", path);
  return io::read_safetensors_arrays(file, io::read_safetensors_header(file), device);
}

Metadata load_safetensors_metadata(const std::string& path) {
  io::InputFile file("load_safetensors_metadata", path);
  return io::read_safetensors_header(file).metadata;
}

void save_safetensors(const std::string& path, const Fields& arrays, const Metadata& metadata) {
  io::write_safetensors("save_safetensors", path, arrays, metadata);
}

}  // namespace weft
