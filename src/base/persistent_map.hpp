#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace weft {

// An immutable sorted map. `with` takes logarithmic time, and its result shares the other entries. It is an AA tree
// (Andersson, 1993) whose insertions copy their path.
template <class Key, class Value>
class PersistentMap {
 public:
  using Map = std::map<Key, Value>;

  explicit PersistentMap(Map entries = {}) {
    for (const auto& entry : entries) version_->root = inserted(version_->root.get(), std::make_shared<Entry>(entry));
    version_->whole = std::move(entries);
  }

  // Null if there is no such key.
  const Value* find(const Key& key) const {
    for (const Node* node = version_->root.get(); node != nullptr;) {
      const bool is_before = key < node->entry->first;
      if (!is_before && !(node->entry->first < key)) return &node->entry->second;
      node = (is_before ? node->left : node->right).get();
    }
    return nullptr;
  }

  // With an entry added or replaced.
  PersistentMap with(const Key& key, Value value) const {
    return PersistentMap(inserted(version_->root.get(), std::make_shared<Entry>(key, std::move(value))));
  }

  // Built at the first call, and shared by copies.
  const Map& whole() const {
    const std::lock_guard lock(version_->mutex);
    if (!version_->whole) {
      Map entries;
      append(version_->root.get(), entries);
      version_->whole = std::move(entries);
    }
    return *version_->whole;
  }

 private:
  using Entry = std::pair<Key, Value>;
  struct Node;
  using Tree = std::shared_ptr<Node>;
  struct Node {
    std::shared_ptr<const Entry> entry;
    Tree left = {}, right = {};
    int level = 1;
  };
  struct Version {
    Tree root;
    std::mutex mutex;
    std::optional<Map> whole;
  };

  explicit PersistentMap(Tree root) { version_->root = std::move(root); }

  // The rotations change only nodes on the path, which are new.
  static Tree inserted(const Node* old, const std::shared_ptr<const Entry>& entry) {
    Tree node = std::make_shared<Node>(old == nullptr ? Node{entry} : *old);
    if (entry->first < node->entry->first) {
      node->left = inserted(node->left.get(), entry);
    } else if (node->entry->first < entry->first) {
      node->right = inserted(node->right.get(), entry);
    } else {
      node->entry = entry;
    }
    if (node->left && node->left->level == node->level) rotate(node, &Node::left, &Node::right);
    if (node->right && node->right->right && node->right->right->level == node->level) {
      rotate(node, &Node::right, &Node::left);
      ++node->level;
    }
    return node;
  }

  // Puts the child on one side in the place of `top`.
  static void rotate(Tree& top, Tree Node::*side, Tree Node::*other_side) {
    Tree child = std::move((*top).*side);
    (*top).*side = std::exchange((*child).*other_side, top);
    top = std::move(child);
  }

  static void append(const Node* node, Map& entries) {
    if (node == nullptr) return;
    append(node->left.get(), entries);
    entries.insert(entries.end(), *node->entry);
    append(node->right.get(), entries);
  }

  std::shared_ptr<Version> version_ = std::make_shared<Version>();
};

}  // namespace weft
