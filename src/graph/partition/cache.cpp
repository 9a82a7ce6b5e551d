#include "graph/partition/cache.hpp"

#include <zlib.h>

#include <algorithm>
#include <filesystem>
#include <span>

#include "base/fail.hpp"
#include "weft/autodiff/ops/creation.hpp"
#include "weft/io/npy.hpp"

namespace weft::metis {
namespace {

// Raise this version when the format changes, or when the same input would get other parts.
constexpr Index cache_version = 1;
constexpr Index metis_version = METIS_VER_MAJOR * 10'000 + METIS_VER_MINOR * 100 + METIS_VER_SUBMINOR;

// 64-bit FNV-1a. Unlike std::hash, it is the same with every standard library.
template <class T>
std::uint64_t hash_of(const std::vector<T>& values) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const std::byte byte : std::as_bytes(std::span(values)))
    hash = (hash ^ static_cast<std::uint64_t>(byte)) * 0x100000001b3;
  return hash;
}

// Appends the length of `values` and two independent hashes of them.
void describe(const std::vector<idx_t>& values, std::vector<Index>& description) {
  const uLong checksum = crc32_z(0, reinterpret_cast<const Bytef*>(values.data()), values.size() * sizeof(idx_t));
  description.insert(description.end(),
                     {std::ssize(values), static_cast<Index>(hash_of(values)), static_cast<Index>(checksum)});
}

bool fills_every_part(const std::vector<idx_t>& part, idx_t parts) {
  std::vector<bool> filled(parts);
  for (const idx_t own : part) {
    if (own < 0 || own >= parts) return false;
    filled[own] = true;
  }
  return std::find(filled.begin(), filled.end(), false) == filled.end();
}

}  // namespace

CacheEntry::CacheEntry(const std::string& folder, const UndirectedGraph& graph, idx_t parts, const Method& method)
    : nodes_(graph.num_nodes()),
      parts_(parts),
      key_{cache_version, metis_version, parts, static_cast<Index>(method.seed), method.recursive} {
  for (const auto* values : {&graph.offsets, &graph.neighbours, &graph.edge_weights, &graph.node_weights})
    describe(*values, key_);
  path_ = fmt::format("{}/partition-{:016x}.npz", folder, hash_of(key_));

  if (folder.find('\0') != std::string::npos)
    fail<IoError>("partition: the cache folder's path holds a null character");
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail<IoError>("partition: cannot make the cache folder '{}': {}", folder, error.message());
}

std::vector<Index> CacheEntry::label_for(const std::vector<idx_t>& part) const {
  std::vector<Index> label = key_;
  describe(part, label);
  return label;
}

std::optional<std::vector<idx_t>> CacheEntry::load() const {
  Fields file;
  try {
    file = load_npz(path_, Device::cpu());
  } catch (const Error&) {
    return std::nullopt;
  }
  const GpuArray stored = file["part"], label = file["label"];
  if (stored.dtype() != dtype_of<idx_t>() || stored.shape() != Shape{nodes_} || label.dtype() != DType::int64)
    return std::nullopt;
  std::vector<idx_t> part = stored.to_vector<idx_t>();
  if (label.to_vector<Index>() != label_for(part) || !fills_every_part(part, parts_)) return std::nullopt;
  return part;
}

void CacheEntry::store(const std::vector<idx_t>& part) const {
  try {
    save_npz(path_, {{"part", array(part, Device::cpu())}, {"label", array(label_for(part), Device::cpu())}});
  } catch (const IoError& error) {
    fail<IoError>("partition: cannot write to the cache folder: {}", error.what());
  }
}

}  // namespace weft::metis
