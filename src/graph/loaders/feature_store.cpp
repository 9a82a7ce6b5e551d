#include "weft/graph/loaders/feature_store.hpp"

#include <algorithm>
#include <numeric>
#include <ostream>
#include <tuple>
#include <utility>

#include "array/raw.hpp"
#include "graph/loaders/feature.hpp"
#include "io/mapped_npy.hpp"

namespace weft {
namespace {

using detail::Feature;

// The fewest characters to insert, delete or replace.
Index edit_distance(const std::string& a, const std::string& b) {
  std::vector<Index> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    Index diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const Index best = std::min({diagonal + (letter == b[j] ? 0 : 1), row[j] + 1, row[j + 1] + 1});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

// The name counts most: the right name with the wrong type or kind is nearer than any other name.
std::pair<Index, Index> distance(const FeatureKey& a, const FeatureKey& b) {
  return {edit_distance(a.name, b.name), edit_distance(fmt::format("{}", a), fmt::format("{}", b))};
}

}  // namespace

FeatureKey FeatureKey::node(const std::string& name) { return {Kind::node, name}; }
FeatureKey FeatureKey::node(const std::string& name, const NodeType& type) { return {Kind::node, name, {type.name}}; }
FeatureKey FeatureKey::edge(const std::string& name) { return {Kind::edge, name}; }
FeatureKey FeatureKey::edge(const std::string& name, const EdgeType& type) {
  return {Kind::edge, name, {type.source, type.relation, type.target}};
}

bool operator<(const FeatureKey& a, const FeatureKey& b) {
  return std::tie(a.kind, a.name, a.type) < std::tie(b.kind, b.name, b.type);
}

std::ostream& operator<<(std::ostream& out, const FeatureKey& key) {
  out << (key.kind == FeatureKey::Kind::node ? "node" : "edge") << " feature '" << key.name << "'";
  if (key.type.size() == 1) out << " of type '" << key.type[0] << "'";
  if (key.type.size() == 3) out << " of type " << EdgeType{key.type[0], key.type[1], key.type[2]};
  return out;
}

const Feature& detail::find_feature(const char* op, const FeatureStore& store, const FeatureKey& key) {
  const auto& features = store.features_;
  if (const auto found = features.find(key); found != features.end()) return *found->second;
  if (features.empty()) fail<KeyError>("{}: there is no {}; the store is empty", op, key);
  const FeatureKey* nearest = &features.begin()->first;
  std::string listed;
  for (const auto& [other, feature] : features) {
    if (distance(other, key) < distance(*nearest, key)) nearest = &other;
    listed += fmt::format("{}{}", listed.empty() ? "" : ", ", other);
  }
  fail<KeyError>("{}: there is no {}; the nearest is {}. The store has: {}", op, key, *nearest, listed);
}

FeatureStore::FeatureStore(const FeaturedGraph& data) {
  for (const auto& [name, field] : data.node_fields()) add(FeatureKey::node(name), field);
  for (const auto& [name, field] : data.edge_fields()) add(FeatureKey::edge(name), field);
}

FeatureStore::FeatureStore(const HeteroGraph& data) {
  for (const auto& [type, nodes] : data.node_sets()) {
    for (const auto& [name, field] : nodes.fields) add(FeatureKey::node(name, NodeType{type}), field);
  }
  for (const auto& [type, edges] : data.edge_sets()) {
    for (const auto& [name, field] : edges.fields) add(FeatureKey::edge(name, type), field);
  }
}

void FeatureStore::add(const FeatureKey& key, const GpuArray& rows) {
  raw::refuse_parameter("FeatureStore", rows);
  features_.insert_or_assign(key, std::make_shared<Feature>(key, rows, nullptr));
}

void FeatureStore::add_file(const FeatureKey& key, const std::string& npy_path) {
  const auto file = std::make_shared<io::MappedNpy>("FeatureStore", npy_path);
  features_.insert_or_assign(key, std::make_shared<Feature>(key, GpuArray(), file));
}

GpuArray FeatureStore::read(const FeatureKey& key, const GpuArray& ids) const {
  return find_feature("FeatureStore", *this, key).read(ids);
}

bool FeatureStore::contains(const FeatureKey& key) const { return features_.contains(key); }

std::vector<FeatureKey> FeatureStore::keys() const {
  std::vector<FeatureKey> keys;
  for (const auto& entry : features_) keys.push_back(entry.first);
  return keys;
}

Shape FeatureStore::shape(const FeatureKey& key) const { return find_feature("FeatureStore", *this, key).shape(); }

}  // namespace weft
