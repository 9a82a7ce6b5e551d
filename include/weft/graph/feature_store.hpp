// Node and edge features that are read a few rows at a time, from memory or from disk.
#pragma once

#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "weft/graph/featured_graph.hpp"
#include "weft/graph/hetero_graph.hpp"

namespace weft {
namespace detail {
class Feature;
struct StoreAccess;
}  // namespace detail

/// Names a feature. The features of a Graph have no type; those of a HeteroGraph have one.
struct FeatureKey {
  enum class Kind { node, edge };

  static FeatureKey node(const std::string& name);
  static FeatureKey node(const std::string& name, const NodeType& type);
  static FeatureKey edge(const std::string& name);
  static FeatureKey edge(const std::string& name, const EdgeType& type);

  Kind kind = Kind::node;
  std::string name = {};
  /// Nothing, a node type's name, or an edge type's source, relation and target.
  std::vector<std::string> type = {};

  friend bool operator<(const FeatureKey& a, const FeatureKey& b) {
    return std::tie(a.kind, a.name, a.type) < std::tie(b.kind, b.name, b.type);
  }
  friend bool operator==(const FeatureKey& a, const FeatureKey& b) { return !(a < b) && !(b < a); }
  friend bool operator!=(const FeatureKey& a, const FeatureKey& b) { return !(a == b); }
};

/// Prints as node feature 'x', or as node feature 'x' of type 'paper'.
std::ostream& operator<<(std::ostream& out, const FeatureKey& key);

/// Features by key, each with a row for each node or edge. Copies share the features, and several threads may read.
/// The KeyError for an unknown key lists the keys that exist and points at the nearest.
class FeatureStore {
 public:
  FeatureStore() = default;
  /// With every node and edge field of a graph.
  explicit FeatureStore(const FeaturedGraph& data);
  explicit FeatureStore(const HeteroGraph& data);

  /// Adds or replaces a feature. The array is not copied, and may be on any device.
  void add(const FeatureKey& key, const GpuArray& rows);
  /// The same for a .npy file, which is mapped into memory. Its rows are converted as load_npy would convert them.
  /// A file that is cut short is a FormatError.
  void add_file(const FeatureKey& key, const std::string& npy_path);

  /// As `gather`, on the device that holds the feature: the CPU for a file. An id out of range is an IndexError.
  GpuArray read(const FeatureKey& key, const GpuArray& ids) const;

  bool contains(const FeatureKey& key) const;
  std::vector<FeatureKey> keys() const;
  /// That of the whole feature.
  Shape shape(const FeatureKey& key) const;

 private:
  friend struct detail::StoreAccess;
  std::map<FeatureKey, std::shared_ptr<const detail::Feature>> features_;
};

}  // namespace weft
