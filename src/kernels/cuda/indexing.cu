#include "kernels/copies.hpp"
#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/radix_sort.hpp"
#include "kernels/cuda/reducers.cuh"
#include "kernels/cuda/team.cuh"
#include "kernels/indexing.hpp"

namespace weft::kernels::cuda {
namespace {

// With strides that count runs of `elements` along the inner axis.
Slab in_units(const Slab& slab, Index elements) {
  return {slab.data, slab.outer_stride / elements, slab.axis_stride / elements, slab.inner_stride};
}

// Sizes and strides count Words.
template <class Word>
struct Gather {
  Slab source;
  const Index* index;
  Index count;
  Divisor length, inner;
  Word* out;

  __device__ void operator()() const {
    for (const Index position : grid_stride(count)) {
      const auto [row, i] = inner.divide(position);
      const auto [o, k] = length.divide(row);
      const Index offset = o * source.outer_stride + index[k] * source.axis_stride + i * source.inner_stride;
      out[position] = static_cast<const Word*>(source.data)[offset];
    }
  }
};

// Of the positions that name one slot, only the last in the sorted index writes. Sizes and strides count Words.
template <class Word>
struct Put {
  Slab values;
  const Index *sorted, *order;
  Index count, slots;
  Divisor length, inner;
  Word* out;

  __device__ void operator()() const {
    for (const Index position : grid_stride(count)) {
      const auto [row, i] = inner.divide(position);
      const auto [o, k] = length.divide(row);
      if (k + 1 < length.value() && sorted[k + 1] == sorted[k]) continue;
      const Index offset = o * values.outer_stride + order[k] * values.axis_stride + i * values.inner_stride;
      out[(o * slots + sorted[k]) * inner.value() + i] = static_cast<const Word*>(values.data)[offset];
    }
  }
};

// A position in (outer, length, inner), and the slot that an index of those extents names there.
struct AlongAxis {
  struct Place {
    Index outer, inner, slot;
  };

  Slab index;
  Divisor length, inner;

  __device__ Index slot_at(Index o, Index k, Index i) const {
    return static_cast<const Index*>(
        index.data)[o * index.outer_stride + k * index.axis_stride + i * index.inner_stride];
  }
  __device__ Place operator()(Index position) const {
    const auto [row, i] = inner.divide(position);
    const auto [o, k] = length.divide(row);
    return {o, i, slot_at(o, k, i)};
  }
};

template <class T>
struct GatherAlong {
  Slab source;
  AlongAxis along;
  Index count;
  T* out;

  __device__ void operator()() const {
    for (const Index position : grid_stride(count)) {
      const auto [o, i, slot] = along(position);
      out[position] = static_cast<const T*>(
          source.data)[o * source.outer_stride + slot * source.axis_stride + i * source.inner_stride];
    }
  }
};

// For a short index: each result looks through its line.
template <class T>
struct ScatterAlong {
  const T* values;
  AlongAxis along;
  Divisor slots;
  Index count;
  T* out;

  __device__ void operator()() const {
    const Index length = along.length.value();
    for (const Index position : grid_stride(count)) {
      const auto [row, i] = along.inner.divide(position);
      const auto [o, slot] = slots.divide(row);
      SumOf<T> total = 0;
      for (Index k = 0; k < length; ++k) {
        if (along.slot_at(o, k, i) == slot) total = total + values[(o * length + k) * along.inner.value() + i];
      }
      out[position] = static_cast<T>(total);
    }
  }
};

struct FlattenIndex {
  AlongAxis along;
  Index slots, count;
  Index* out;

  __device__ void operator()() const {
    for (const Index position : grid_stride(count)) {
      const auto [o, i, slot] = along(position);
      out[position] = (o * slots + slot) * along.inner.value() + i;
    }
  }
};

struct ListPositions {
  const std::uint8_t* mask;
  const Index* running_counts;
  Index count;
  Index* out;

  __device__ void operator()() const {
    for (const Index i : grid_stride(count)) {
      if (mask[i] != 0) out[running_counts[i] - 1] = i;
    }
  }
};

// How many of the ascending values are below `limit`.
__device__ Index count_below(const Index* values, Index count, Index limit) {
  Index low = 0;
  for (Index high = count; low < high;) {
    const Index middle = (low + high) / 2;
    if (values[middle] < limit) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

struct FindOffsets {
  const Index* sorted;
  Index count, slots;
  Index* offsets;

  __device__ void operator()() const {
    for (const Index slot : grid_stride(slots + 1)) offsets[slot] = count_below(sorted, count, slot);
  }
};

using Key = std::uint64_t;

template <class T>
struct KeyByValue {
  const T* values;
  Index count;
  bool descending;
  Key* keys;
  Index* positions;

  __device__ void operator()() const {
    for (const Index i : grid_stride(count)) {
      keys[i] = sort_key(values[i], descending);
      positions[i] = i;
    }
  }
};

struct KeyByRow {
  const Index* flat_positions;
  Index count;
  Divisor length;
  Key* keys;
  Index* positions;

  __device__ void operator()() const {
    for (const Index i : grid_stride(count)) {
      const auto [row, position] = length.divide(flat_positions[i]);
      keys[i] = row;
      positions[i] = position;
    }
  }
};

// For a few of each row's first keys: a team finds one after another, each as the least that follows the one before.
template <class T>
struct SelectFirst {
  struct Entry {
    Key key;
    Index position;
  };

  Team team;
  const T* values;
  Index rows, length, kept;
  bool descending;
  Index* out;

  __device__ static bool precedes(Entry a, Entry b) {
    return a.key < b.key || (a.key == b.key && a.position < b.position);
  }
  __device__ static Entry combine(Entry a, Entry b) { return precedes(a, b) ? a : b; }

  __device__ void operator()() const {
    for (const Index row : team.items(rows)) {
      Entry last = {0, -1};
      for (Index rank = 0; rank < kept; ++rank) {
        Entry least = {~Key{0}, length};
#pragma unroll 1
        for (const Index i : Steps{team.row(), length, team.rows()}) {
          const Entry entry = {sort_key(values[row * length + i], descending), i};
          if (precedes(last, entry)) least = combine(least, entry);
        }
        last = team.combine(least, *this);
        if (team.row() == 0) out[row * kept + rank] = last.position;
      }
    }
  }
};

// The host does not know how long the segments are, so long ones are shared out by a tree over the sorted positions.
// Its leaves, level 0, are the source's rows, and each node above reduces `fan_in` neighbours. One launch for each
// level computes those nodes that lie within a segment. The last launch gives each slot the few nodes that cover it.
constexpr int fan_in_bits = 6, max_levels = 64 / fan_in_bits + 1;
constexpr Index fan_in = Index{1} << fan_in_bits;

// The source's strides count packs.
template <class Reducer, class T, int N>
struct Scatter {
  using Value = Pack<typename Reducer::Value, N>;

  Packed<Reducer, N> reducer;
  Team team;
  Slab source;
  Segments segments;
  Index outer, length;
  bool averages;
  Value* nodes[max_levels] = {};  // for each level above the leaves, (outer, nodes, width)
  int top = 0;                    // the highest level that is ready
  Divisor targets = {};           // the nodes of the next level, or else the slots
  Pack<T, N>* out = nullptr;      // null until the tree is complete

  __device__ void operator()() const {
    for (const Index item : team.items(outer * targets.value())) {
      const Team::Place place = team.place(item);
      const auto [o, target] = targets.divide(place.task);
      const int span_bits = fan_in_bits * (top + 1);
      const Index begin = out != nullptr ? segments.offsets[target] : target << span_bits;
      const Index end = out != nullptr ? segments.offsets[target + 1] : (target + 1) << span_bits;
      if (out == nullptr && !is_within_segment(begin, end)) continue;

      Value value = team.combine(place.active ? cover(o, place.column, begin, end) : reducer.identity(), reducer);
      if (!place.active || team.row() != 0) continue;
      const Index position = place.task * team.width() + place.column;
      if (out == nullptr) {
        nodes[top + 1][position] = value;
      } else {
        for (int i = 0; averages && begin < end && i < N; ++i) value[i] = value[i] / (end - begin);
        out[position] = begin == end ? Pack<T, N>::filled(0) : reducer.finish(value);
      }
    }
  }

  __device__ bool is_within_segment(Index begin, Index end) const {
    return segments.offsets[count_below(segments.offsets, segments.slots, begin + 1)] >= end;
  }

  // This thread's share of the positions from `begin` to `end`. Each level takes the two ends, which fill no parent.
  __device__ Value cover(Index o, Index column, Index begin, Index end) const {
    Value value = reducer.identity();
    for (int level = 0; begin < end; ++level) {
      Index first_parent = ceil_div(begin, fan_in), last_parent = end / fan_in;
      if (level == top || first_parent > last_parent) last_parent = first_parent;
      const Index skipped = (last_parent - first_parent) * fan_in;
      const int steps = team.share_of(end - begin - skipped);
      const auto node = [&](int step) {
        const Index k = begin + team.row() + Index{step} * team.rows();
        return k < first_parent * fan_in ? k : k + skipped;
      };
      if (level == 0) {
        const auto* leaves =
            static_cast<const Pack<T, N>*>(source.data) + o * source.outer_stride + column * source.inner_stride;
#pragma unroll 4
        for (int step = 0; step < steps; ++step) {
          value = reducer.combine(value, reducer.lift(leaves[segments.order[node(step)] * source.axis_stride]));
        }
      } else {
        const Value* first = nodes[level] + o * (length >> (fan_in_bits * level)) * team.width() + column;
#pragma unroll 4
        for (int step = 0; step < steps; ++step) value = reducer.combine(value, first[node(step) * team.width()]);
      }
      begin = first_parent;
      end = last_parent;
    }
    return value;
  }
};

template <class T, int N, class Reducer>
void scatter_packs(Context& context, Reducer reducer, const Slab& source, Extents extents, const Segments& segments,
                   bool averages, void* out) {
  using Kernel = Scatter<Reducer, T, N>;
  using Value = typename Kernel::Value;
  constexpr Index usual_steps = 8;
  const Index width = extents.inner / N;
  Kernel kernel = {{reducer},
                   Team(width, fan_in / usual_steps, warp_size),
                   in_units(source, N),
                   segments,
                   extents.outer,
                   extents.length,
                   averages};

  const Scratch<Value> tree(context.pool(), extents.outer * (extents.length / (fan_in - 1)) * width);
  Value* unused = tree.data();
  for (Index count = extents.length / fan_in; count > 0; count /= fan_in, ++kernel.top) {
    kernel.nodes[kernel.top + 1] = unused;
    unused += extents.outer * count * width;
    kernel.targets = Divisor(count);
    launch(context, kernel.team.template grid<Value>(context, extents.outer * count), kernel);
  }
  kernel.team = Team(width, extents.length / segments.slots / usual_steps, warp_size);
  kernel.targets = Divisor(segments.slots);
  kernel.out = static_cast<Pack<T, N>*>(out);
  launch(context, kernel.team.template grid<Value>(context, extents.outer * segments.slots), kernel);
}

// The widest word in which the inner axis of a slab can be read, and that of a dense array written.
WordSize inner_word(int element_size, const Slab& slab, Extents extents, const void* dense) {
  WordSize word;
  word.must_align(slab.data);
  word.must_align(dense);
  word.must_divide((slab.inner_stride == 1 ? extents.inner : 1) * element_size);
  word.must_divide(slab.axis_stride * element_size);
  if (extents.outer > 1) word.must_divide(slab.outer_stride * element_size);
  return word;
}

class Indexing final : public IndexingKernels {
 public:
  Indexing(Context& context, const CopyKernels& copies, const ReductionKernels& reductions)
      : context_(context), copies_(copies), reductions_(reductions) {}

  void gather(int element_size, const Slab& source, const Index* index, Extents out_extents, void* out) const override {
    inner_word(element_size, source, out_extents, out).visit([&]<class Word>() {
      const Index per_word = Index{sizeof(Word)} / element_size, inner = out_extents.inner / per_word;
      const Index count = out_extents.outer * out_extents.length * inner;
      launch(context_, grid_for(context_, count),
             Gather<Word>{in_units(source, per_word), index, count, Divisor(out_extents.length), Divisor(inner),
                          static_cast<Word*>(out)});
    });
  }

  void put(int element_size, const Slab& values, Extents extents, const Index* index, Index slots,
           void* out) const override {
    const Scratch<Index> sorted(context_.pool(), extents.length), order(context_.pool(), extents.length);
    sort_by_value(index, extents.length, slots, sorted.data(), order.data());
    inner_word(element_size, values, extents, out).visit([&]<class Word>() {
      const Index per_word = Index{sizeof(Word)} / element_size, inner = extents.inner / per_word;
      const Index count = extents.outer * extents.length * inner;
      launch(context_, grid_for(context_, count),
             Put<Word>{in_units(values, per_word), sorted.data(), order.data(), count, slots, Divisor(extents.length),
                       Divisor(inner), static_cast<Word*>(out)});
    });
  }

  void sort_index(const Index* index, Index count, Index slots, Index* offsets, Index* order) const override {
    const Scratch<Index> sorted(context_.pool(), count);
    sort_by_value(index, count, slots, sorted.data(), order);
    launch(context_, grid_for(context_, slots + 1), FindOffsets{sorted.data(), count, slots, offsets});
  }

  void argsort(DType dtype, Index rows, Index length, Index kept, bool descending, const void* in,
               Index* out) const override {
    constexpr Index most_selected = 32, longest_selected = Index{1} << 16, usual_steps = 8;
    if (kept <= most_selected && length <= longest_selected) {
      const Team team(1, ceil_div(length, usual_steps), max_block_size);
      return visit_any(dtype, [&]<class T>() {
        launch(context_, team.grid<typename SelectFirst<T>::Entry>(context_, rows),
               SelectFirst<T>{team, static_cast<const T*>(in), rows, length, kept, descending, out});
      });
    }
    const Scratch<Index> all(context_.pool(), kept < length ? rows * length : 0);
    sort_rows(dtype, rows, length, descending, in, kept < length ? all.data() : out);
    if (kept < length) copies_.copy(sizeof(Index), {rows, kept}, {all.data(), {length, 1}}, out, {kept, 1});
  }

  void nonzero(const std::uint8_t* mask, Index count, Index /*found*/, Index* out) const override {
    const Scratch<Index> counts(context_.pool(), count);
    copies_.cast({count}, DType::boolean, {mask, {1}, true}, DType::int64, counts.data());
    reductions_.cumsum(DType::int64, {1, count, 1}, counts.data(), counts.data());
    launch(context_, grid_for(context_, count), ListPositions{mask, counts.data(), count, out});
  }

  void gather_along(int element_size, const Slab& source, const Slab& index, Extents extents,
                    void* out) const override {
    const Index count = extents.outer * extents.length * extents.inner;
    const AlongAxis along{index, Divisor(extents.length), Divisor(extents.inner)};
    visit_size(element_size, [&]<class T>() {
      launch(context_, grid_for(context_, count), GatherAlong<T>{source, along, count, static_cast<T*>(out)});
    });
  }

  void put_along(int element_size, const void* values, const Slab& index, Extents extents, Index slots,
                 void* out) const override {
    const Index lines = extents.outer * extents.inner, count = lines * extents.length;
    const Scratch<Index> flat(context_.pool(), count);
    launch(context_, grid_for(context_, count),
           FlattenIndex{{index, Divisor(extents.length), Divisor(extents.inner)}, slots, count, flat.data()});
    put(element_size, {values, count, 1, 1}, {1, count, 1}, flat.data(), lines * slots, out);
  }

  void scatter_along(DType dtype, const void* values, const Slab& index, Extents extents, Index slots,
                     void* out) const override {
    constexpr Index longest_searched = 64;
    const Index lines = extents.outer * extents.inner, count = lines * extents.length, size = lines * slots;
    const AlongAxis along{index, Divisor(extents.length), Divisor(extents.inner)};
    if (extents.length <= longest_searched) {
      return visit_float(dtype, [&]<class T>() {
        launch(context_, grid_for(context_, size),
               ScatterAlong<T>{static_cast<const T*>(values), along, Divisor(slots), size, static_cast<T*>(out)});
      });
    }
    const Scratch<Index> flat(context_.pool(), count), order(context_.pool(), count),
        offsets(context_.pool(), size + 1);
    launch(context_, grid_for(context_, count), FlattenIndex{along, slots, count, flat.data()});
    sort_index(flat.data(), count, size, offsets.data(), order.data());
    scatter(Reduction::sum, dtype, {values, count, 1, 1}, {1, count, 1}, {size, offsets.data(), order.data()}, out);
  }

  void scatter(Reduction reduction, DType dtype, const Slab& source, Extents source_extents, const Segments& segments,
               void* out) const override {
    visit_wide(dtype, [&]<class T>() {
      visit_packing<pack_size<T>>(inner_word(sizeof(T), source, source_extents, out).is_widest(), [&]<int N>() {
        if (const bool averages = reduction == Reduction::mean; averages || reduction == Reduction::sum)
          return scatter_packs<T, N>(context_, Sum<T>{}, source, source_extents, segments, averages, out);
        scatter_packs<T, N>(context_, Extreme<T>{reduction == Reduction::max}, source, source_extents, segments, false,
                            out);
      });
    });
  }

 private:
  static int bits_below(Index limit) { return static_cast<int>(std::bit_width(static_cast<Key>(limit))); }

  // All rows are sorted as one, and then parted again by a second stable sort.
  void sort_rows(DType dtype, Index rows, Index length, bool descending, const void* in, Index* out) const {
    const Index count = rows * length;
    const Grid grid = grid_for(context_, count);
    const Scratch<Key> keys(context_.pool(), count), sorted(context_.pool(), count);
    const Scratch<Index> positions(context_.pool(), count);
    visit_any(dtype, [&]<class T>() {
      launch(context_, grid,
             KeyByValue<T>{static_cast<const T*>(in), count, descending, keys.data(), positions.data()});
    });
    sort_pairs({keys.data(), sorted.data(), positions.data(), out, count, 8 * element_size(dtype)});
    if (rows == 1) return;
    launch(context_, grid, KeyByRow{out, count, Divisor(length), keys.data(), positions.data()});
    sort_pairs({keys.data(), sorted.data(), positions.data(), out, count, bits_below(rows)});
  }

  void sort_by_value(const Index* index, Index count, Index slots, Index* sorted, Index* order) const {
    const Scratch<Index> positions(context_.pool(), count);
    copies_.iota(count, positions.data());
    sort_pairs({reinterpret_cast<const Key*>(index), reinterpret_cast<Key*>(sorted), positions.data(), order, count,
                bits_below(slots)});
  }

  void sort_pairs(const PairSort& sort) const {
    std::size_t bytes = 0;
    context_.submit([&] { check(radix_sort(sort, nullptr, bytes, context_.stream()), "plan a sort"); });
    const Scratch<std::byte> workspace(context_.pool(), std::max(static_cast<Index>(bytes), Index{1}));
    context_.submit([&] { check(radix_sort(sort, workspace.data(), bytes, context_.stream()), "sort"); });
  }

  Context& context_;
  const CopyKernels& copies_;
  const ReductionKernels& reductions_;
};

}  // namespace

const IndexingKernels& make_indexing(Context& context, const CopyKernels& copies, const ReductionKernels& reductions) {
  return *new Indexing(context, copies, reductions);
}

}  // namespace weft::kernels::cuda
