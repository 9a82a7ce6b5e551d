#include "kernels/graph/attention.hpp"

#include <algorithm>
#include <array>

#include "base/shapes.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/graph/rows.hpp"
#include "kernels/cpu/simd/instruction_set.hpp"
#include "kernels/cpu/strided.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/graph/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/graph/edge_softmax-inl.hpp"
#include "kernels/cpu/simd/philox-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

template <class T>
HWY_INLINE T dot(const T* a, const T* b, Index count) {
  Wide<T> sums = 0;
  T rest = 0;
  sweep<T>(count, [&]<class P>(Index i) HWY_ATTR {
    if constexpr (std::is_same_v<P, Wide<T>>) {
      sums = multiply_add(P::load(a + i), P::load(b + i), sums);
    } else {
      rest += (P::load(a + i) * P::load(b + i)).sum();
    }
  });
  return sums.sum() + rest;
}

template <class T>
HWY_INLINE void add_scaled(T* total, T weight, const T* values, Index count) {
  sweep<T>(count, [&]<class P>(Index i)
                      HWY_ATTR { multiply_add(P(weight), P::load(values + i), P::load(total + i)).store(total + i); });
}

// The two sides' attention vectors and scores, as score_nodes lays them out.
template <class T>
struct NodeScorer {
  Index nodes;
  Heads heads;
  const T* features;
  const void* const* vectors;

  const T* vector(int side, Index head) const { return static_cast<const T*>(vectors[side]) + head * heads.width; }
  Index score_at(int side, Index node, Index head) const { return (side * nodes + node) * heads.count + head; }

  void score(Index begin, Index end, T* scores) const {
    for (Index node = begin; node < end; ++node) {
      for (Index head = 0; head < heads.count; ++head) {
        const T* own = features + (node * heads.count + head) * heads.width;
        for (int side = 0; side < 2; ++side)
          scores[score_at(side, node, head)] = dot(own, vector(side, head), heads.width);
      }
    }
  }

  void backward(Index begin, Index end, const T* d_scores, T* d_features, T* d_vectors) const {
    const Index row_length = heads.count * heads.width;
    std::fill_n(d_vectors, 2 * row_length, 0);
    for (Index node = begin; node < end; ++node) {
      for (Index head = 0; head < heads.count; ++head) {
        const T d_source = d_scores[score_at(0, node, head)], d_target = d_scores[score_at(1, node, head)];
        const T *own = features + node * row_length + head * heads.width, *source = vector(0, head),
                *target = vector(1, head);
        T *d_own = d_features + node * row_length + head * heads.width, *d_vector = d_vectors + head * heads.width;
        sweep<T>(heads.width, [&]<class P>(Index i) HWY_ATTR {
          (P::load(d_own + i) + d_source * P::load(source + i) + d_target * P::load(target + i)).store(d_own + i);
          const P feature = P::load(own + i);
          (P::load(d_vector + i) + d_source * feature).store(d_vector + i);
          (P::load(d_vector + row_length + i) + d_target * feature).store(d_vector + row_length + i);
        });
      }
    }
  }
};

// The mask is indexed by the caller's edges, so the blocks that a batch of weights needs are collected one by one.
template <class T>
void drop_weights(const AttentionScores& scores, Index first_edge, Index last_edge, T* weights) {
  RandomBatch batch;
  std::array<std::uint32_t, RandomBatch::capacity * RandomBatch::block_words> word_of;
  Index blocks = 0, waiting = 0;
  weights += first_edge * scores.heads;
  const auto flush = [&, mask = scores.dropout] {
    batch.draw(mask.key, blocks);
    for (Index i = 0; i < waiting; ++i) weights[i] = mask.apply(batch.words[word_of[i]], weights[i]);
    weights += waiting;
    blocks = waiting = 0;
  };
  for (Index edge = first_edge; edge < last_edge; ++edge) {
    const Index first = scores.edge_ids[edge] * scores.heads;
    for (Index element = first; element < first + scores.heads; ++element) {
      const Index word = element & (RandomBatch::block_words - 1);
      if (word == 0 || element == first) {
        if (blocks == RandomBatch::capacity) flush();
        batch.blocks[blocks++] = element / RandomBatch::block_words;
      }
      word_of[waiting++] = (blocks - 1) * RandomBatch::block_words + word;
    }
  }
  flush();
}

template <class T, bool with_dots>
void aggregate_stretch(const Adjacency& graph, Heads heads, Stretch edges, T* weights, const T* features, const T* own,
                       T* total) {
  const Index width = heads.width, row_length = heads.count * width;
  std::fill_n(total, row_length, 0);
  for (Index edge = edges.begin; edge < edges.end; ++edge) {
    const Index ahead = std::min(edge + edges_ahead, graph.edges - 1);
    prefetch_row(features + graph.neighbours[ahead] * row_length, row_length * sizeof(T));
    __builtin_prefetch(weights + slot_of(graph, ahead) * heads.count);

    const T* neighbour = features + graph.neighbours[edge] * row_length;
    T* weight = weights + slot_of(graph, edge) * heads.count;
    for (Index head = 0, at = 0; head < heads.count; ++head, at += width) {
      add_scaled(total + at, weight[head], neighbour + at, width);
      if constexpr (with_dots) weight[head] *= dot(own + edges.row * row_length + at, neighbour + at, width);
    }
  }
}

template <class T>
void sum_stretch(const Adjacency& graph, Index heads, Stretch edges, const T* values, T* total) {
  sweep_heads<T>(heads, [&]<class P>(Index head) HWY_ATTR {
    P sum = 0;
    for (Index edge = edges.begin; edge < edges.end; ++edge) {
      __builtin_prefetch(values + slot_of(graph, std::min(edge + 4 * edges_ahead, graph.edges - 1)) * heads + head);
      sum = sum + P::load(values + slot_of(graph, edge) * heads + head);
    }
    sum.store(total + head);
  });
}

class Attention final : public AttentionKernels {
 public:
  void score_nodes(DType dtype, Index nodes, Heads heads, const void* features, const void* const vectors[2],
                   void* scores) const override {
    visit_float(dtype, [&]<class T>() {
      const NodeScorer<T> scorer{nodes, heads, static_cast<const T*>(features), vectors};
      parallel_for(nodes, heads.count * (heads.width + 8),
                   [&](Index begin, Index end) { scorer.score(begin, end, static_cast<T*>(scores)); });
    });
  }

  void score_nodes_backward(DType dtype, Index nodes, Heads heads, const void* features, const void* const vectors[2],
                            const void* d_scores, void* d_features, void* d_vectors) const override {
    constexpr Index block_nodes = 256;
    const Index blocks = ceil_div(nodes, block_nodes), length = 2 * heads.count * heads.width;
    visit_float(dtype, [&]<class T>() {
      const NodeScorer<T> scorer{nodes, heads, static_cast<const T*>(features), vectors};
      const Scratch<T> partials(backend().pool, blocks * length);
      parallel_for(blocks, block_nodes * length, [&](Index begin, Index end) {
        for (Index block = begin; block < end; ++block) {
          scorer.backward(block * block_nodes, std::min((block + 1) * block_nodes, nodes),
                          static_cast<const T*>(d_scores), static_cast<T*>(d_features),
                          partials.data() + block * length);
        }
      });
      backend().reductions.sum({}, dtype, {1, blocks, length}, partials.data(), dtype, d_vectors);
    });
  }

  void weigh_edges(DType dtype, const AttentionScores& scores, void* norms, void* weights) const override {
    visit_float(dtype, [&]<class T>() {
      T *kept = static_cast<T*>(norms), *values = static_cast<T*>(weights);
      if (scores.source_scores == nullptr) return EdgeSoftmax<T, true>(scores, kept, values).forward();
      EdgeSoftmax<T>(scores, kept, values).forward();
      if (!scores.dropout.drops_any()) return;
      parallel_for(scores.by_target.edges, 8 + 4 * scores.heads,
                   [&](Index begin, Index end) { drop_weights(scores, begin, end, values); });
    });
  }

  void weigh_edges_backward(DType dtype, const AttentionScores& scores, const void* norms, void* edge_values,
                            void* d_target_scores) const override {
    visit_float(dtype, [&]<class T>() {
      T* read_only_norms = static_cast<T*>(const_cast<void*>(norms));
      EdgeSoftmax<T>(scores, read_only_norms, static_cast<T*>(edge_values)).backward(static_cast<T*>(d_target_scores));
    });
  }

  void aggregate(DType dtype, const Adjacency& adjacency, Heads heads, void* weights, const void* features,
                 const void* own, void* out) const override {
    const Index row_length = heads.count * heads.width;
    visit_float(dtype, [&]<class T>() {
      const auto run = own == nullptr ? aggregate_stretch<T, false> : aggregate_stretch<T, true>;
      pass_over_rows(adjacency, 16 + row_length,
                     pass<fn::Add>(static_cast<T*>(out), row_length, [&](Stretch edges, T* total) {
                       run(adjacency, heads, edges, static_cast<T*>(weights), static_cast<const T*>(features),
                           static_cast<const T*>(own), total);
                     }));
    });
  }

  void sum_edges(DType dtype, const Adjacency& adjacency, Index heads, const void* edge_values,
                 void* out) const override {
    visit_float(dtype, [&]<class T>() {
      pass_over_rows(adjacency, 8 + heads, pass<fn::Add>(static_cast<T*>(out), heads, [&](Stretch edges, T* total) {
                       sum_stretch(adjacency, heads, edges, static_cast<const T*>(edge_values), total);
                     }));
    });
  }
};

const AttentionKernels* make() { return new Attention; }

}  // namespace
}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft::kernels::cpu {

const AttentionKernels* make_attention() { return WEFT_WIDEST(make)(); }

}  // namespace weft::kernels::cpu
#endif
