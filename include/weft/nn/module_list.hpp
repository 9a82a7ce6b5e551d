#pragma once

#include <cstddef>
#include <iterator>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/base/error.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft::nn {

/// Modules of type M, or derived from it, as children named "0", "1", ...
template <class M = Module>
class ModuleList : public Module {
  template <class Item>
  class Iterator {
   public:
    using iterator_category = std::forward_iterator_tag;
    using value_type = M;
    using difference_type = std::ptrdiff_t;
    using pointer = Item*;
    using reference = Item&;

    explicit Iterator(M* const* at) : at_(at) {}
    Iterator() = default;
    Item& operator*() const { return **at_; }
    Item* operator->() const { return *at_; }
    Iterator& operator++() { return *this = Iterator(at_ + 1); }
    Iterator operator++(int) { return Iterator(at_++); }
    bool operator==(Iterator other) const { return at_ == other.at_; }
    bool operator!=(Iterator other) const { return at_ != other.at_; }

   private:
    M* const* at_ = nullptr;
  };

 public:
  /// Adds a last module, and returns it. Its address never changes.
  template <class Child>
  Child& append(Child child) {
    static_assert(std::is_base_of_v<M, Child>, "the module must be of the list's type, or derived from it");
    Child& kept = add(std::to_string(items_.size()), std::move(child));
    items_.push_back(&kept);
    return kept;
  }

  /// How many have been appended.
  Index size() const { return static_cast<Index>(items_.size()); }
  /// IndexError unless the position is at least 0 and below size().
  M& operator[](Index position) { return *at(position); }
  const M& operator[](Index position) const { return *at(position); }

  /// begin and end range over the modules in order, until the next append.
  Iterator<M> begin() { return Iterator<M>(items_.data()); }
  Iterator<M> end() { return Iterator<M>(items_.data() + size()); }
  Iterator<const M> begin() const { return Iterator<const M>(items_.data()); }
  Iterator<const M> end() const { return Iterator<const M>(items_.data() + size()); }

 private:
  M* at(Index position) const {
    if (position >= 0 && position < size()) return items_[static_cast<std::size_t>(position)];
    throw IndexError("ModuleList: position " + std::to_string(position) + " is out of range for " +
                     std::to_string(size()) + " modules");
  }

  std::vector<M*> items_;
};

}  // namespace weft::nn
#pragma GCC visibility pop
