// Node and edge features that are read a few rows at a time, from memory or from disk.
#pragma once

#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "weft/autodiff/parameter.hpp"
#include "weft/graph/featured_graph.hpp"
#include "weft/graph/hetero_graph.hpp"

#pragma GCC visibility push(default)
namespace weft {
class FeatureStore;
struct FeatureKey;
namespace detail {
class Feature;
const Feature& find_feature(const char* op, const FeatureStore& store, const FeatureKey& key);  // or a KeyError
}  // namespace detail

/// Names a feature. The features of a Graph have no type; those of a HeteroGraph have one.
struct FeatureKey {
  /// What a feature has a row for.
  enum class Kind { node, edge };

  /// The key of a feature with a row for each node, or for each node of a type.
  static FeatureKey node(const std::string& name);
  static FeatureKey node(const std::string& name, const NodeType& type);
  /// The key of a feature with a row for each edge, or for each edge of a relation.
  static FeatureKey edge(const std::string& name);
  static FeatureKey edge(const std::string& name, const EdgeType& type);

  /// Features of another kind or type may have the same name.
  Kind kind = Kind::node;
  std::string name = {};
  /// Nothing, a node type's name, or an edge type's source, relation and target.
  std::vector<std::string> type = {};
};

/// By kind, then name, then type.
bool operator<(const FeatureKey& a, const FeatureKey& b);
inline bool operator==(const FeatureKey& a, const FeatureKey& b) { return !(a < b) && !(b < a); }
inline bool operator!=(const FeatureKey& a, const FeatureKey& b) { return !(a == b); }

/// Prints as node feature 'x', or as node feature 'x' of type 'paper'.
std::ostream& operator<<(std::ostream& out, const FeatureKey& key);

/// Features by key, each with a row for each node or edge. Copies share the features, and several threads may read.
/// The KeyError for an unknown key lists the keys that exist and points at the nearest.
class FeatureStore {
 public:
  /// Without features.
  FeatureStore() = default;
  /// With every node and edge field of a graph.
  explicit FeatureStore(const FeaturedGraph& data);
  explicit FeatureStore(const HeteroGraph& data);

  /// Adds or replaces a feature. The array is not copied, and may be on any device.
  void add(const FeatureKey& key, const GpuArray& rows);
  /// A store would hold a snapshot that never trains. Gather a parameter's rows in the model, as Embedding does.
  void add(const FeatureKey& key, const Parameter& rows) = delete;
  /// Adds or replaces a feature from a .npy file, which is mapped into memory. Rows are converted as by load_npy.
  /// A truncated file is a FormatError, and one that is written to later is an IoError at the next read.
  void add_file(const FeatureKey& key, const std::string& npy_path);

  /// As `gather`, on the device that holds the feature: the CPU for a file. An id out of range is an IndexError.
  GpuArray read(const FeatureKey& key, const GpuArray& ids) const;

  /// Whether the key was added, with this very kind and type.
  bool contains(const FeatureKey& key) const;
  /// All the keys, in ascending order.
  std::vector<FeatureKey> keys() const;
  /// The shape of the whole feature.
  Shape shape(const FeatureKey& key) const;

 private:
  friend const detail::Feature& detail::find_feature(const char* op, const FeatureStore& store, const FeatureKey& key);
  std::map<FeatureKey, std::shared_ptr<const detail::Feature>> features_;
};

}  // namespace weft
#pragma GCC visibility pop
