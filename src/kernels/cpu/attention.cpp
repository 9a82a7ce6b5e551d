#include "kernels/attention.hpp"

#include <algorithm>
#include <array>

#include "base/shapes.hpp"
#include "kernels/cpu/backend.hpp"
#include "kernels/cpu/rows.hpp"
#include "kernels/cpu/strided.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/pack-inl.hpp"
#include "kernels/cpu/philox-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {
namespace {

constexpr Index edges_ahead = 8;  // enough to hide the latency of memory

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

// Calls use(edge, exp(exponent(edge))) for a stretch's edges. Narrow packs of several edges share a register meanwhile.
template <class P, class Exponent, class Use>
HWY_INLINE void for_each_power(Stretch edges, const Exponent& exponent, const Use& use) {
  using Full = Wide<typename P::T>;
  if constexpr (P::lanes == Full::lanes) {
    for (Index edge = edges.begin; edge < edges.end; ++edge) use(edge, exp(exponent(edge)));
  } else {
    typename P::T powers[piece_length * P::lanes + Full::lanes];
    const auto place = [&](Index edge) { return powers + (edge - edges.begin) * P::lanes; };
    for (Index edge = edges.begin; edge < edges.end; ++edge) exponent(edge).store(place(edge));
    Full(0).store(place(edges.end));
    for (auto* at = powers; at < place(edges.end); at += Full::lanes) exp(Full::load(at)).store(at);
    for (Index edge = edges.begin; edge < edges.end; ++edge) use(edge, P::load(place(edge)));
  }
}

// The softmax over each target's edges, with one head in each SIMD lane. A `plain` one has edge scores alone.
template <class T, bool plain = false>
class EdgeSoftmax {
 public:
  EdgeSoftmax(const AttentionScores& scores, T* norms, T* values)
      : scores_(scores),
        heads_(scores.heads),
        slope_(static_cast<T>(scores.negative_slope)),
        peaks_(norms),
        sums_(norms + scores.by_target.rows * scores.heads),
        values_(values) {}

  void forward() const {
    pass_over_rows(scores_.by_target, edge_work(),
                   pass<fn::Maximum>(peaks_, heads_, [this](Stretch edges, T* peaks) { write_logits(edges, peaks); }),
                   pass<fn::Add>(sums_, heads_, [this](Stretch edges, T* sums) { exponentiate(edges, sums); }),
                   pass<fn::Add>(sums_, 0, [this](Stretch edges, T* /*none*/) { normalise(edges); }));
  }

  void backward(T* d_target_scores) const {
    const Scratch<T> scratch(backend().pool, scores_.by_target.rows * heads_);
    T* totals = scratch.data();
    pass_over_rows(
        scores_.by_target, edge_work(),
        pass<fn::Add>(totals, heads_, [this](Stretch edges, T* sums) { sum_values(edges, sums); }),
        pass<fn::Add>(d_target_scores, heads_, [&](Stretch edges, T* sums) { differentiate(edges, totals, sums); }));
  }

 private:
  Index edge_work() const { return 32 + 4 * heads_; }

  HWY_INLINE T* value_at(Index edge, Index head) const {
    return values_ + (plain ? scores_.edge_ids[edge] : edge) * heads_ + head;
  }

  template <class P>
  HWY_INLINE P edge_score(Index edge, Index head) const {
    const T* of_edges = static_cast<const T*>(scores_.edge_scores) + head;
    const Index ahead = std::min(edge + 2 * edges_ahead, scores_.by_target.edges - 1);
    __builtin_prefetch(of_edges + scores_.edge_ids[ahead] * heads_);
    if constexpr (plain) __builtin_prefetch(value_at(ahead, head));
    return P::load(of_edges + scores_.edge_ids[edge] * heads_);
  }

  template <class P>
  HWY_INLINE P score(Index edge, Index head, P target_score) const {
    if constexpr (plain) return edge_score<P>(edge, head);
    const Adjacency& graph = scores_.by_target;
    const T* sources = static_cast<const T*>(scores_.source_scores) + head;
    __builtin_prefetch(sources + graph.neighbours[std::min(edge + 2 * edges_ahead, graph.edges - 1)] * heads_);
    const P of_nodes = P::load(sources + graph.neighbours[edge] * heads_) + target_score;
    return scores_.edge_scores == nullptr ? of_nodes : of_nodes + edge_score<P>(edge, head);
  }

  template <class P>
  HWY_INLINE P logit_of(P score) const {
    return where(score > 0, score, score * slope_);
  }

  template <class P>
  HWY_INLINE P target_score(Index row, Index head) const {
    return plain ? 0 : P::load(static_cast<const T*>(scores_.target_scores) + row * heads_ + head);
  }

  template <class P>
  HWY_INLINE P shift(Index row, Index head) const {
    const P peak = P::load(peaks_ + row * heads_ + head);
    return where(peak == -infinity<T>, 0, peak);
  }

  template <class P>
  HWY_INLINE P scale(Index row, Index head) const {
    const P sum = P::load(sums_ + row * heads_ + head);
    return where(sum == 0, 0, 1 / sum);
  }

  void write_logits(Stretch edges, T* peaks) const {
    sweep<T>(heads_, [&]<class P>(Index head) HWY_ATTR {
      const P target = target_score<P>(edges.row, head);
      P peak = -infinity<T>;
      for (Index edge = edges.begin; edge < edges.end; ++edge) {
        const P logit = logit_of(score(edge, head, target));
        logit.store(value_at(edge, head));
        peak = larger(peak, logit);
      }
      peak.store(peaks + head);
    });
  }

  void exponentiate(Stretch edges, T* sums) const {
    sweep<T>(heads_, [&]<class P>(Index head) HWY_ATTR {
      const P peak = shift<P>(edges.row, head);
      P sum = 0;
      const auto exponent = [&](Index edge) HWY_ATTR { return P::load(value_at(edge, head)) - peak; };
      for_each_power<P>(edges, exponent, [&](Index edge, P power) HWY_ATTR {
        power.store(value_at(edge, head));
        sum = sum + power;
      });
      sum.store(sums + head);
    });
  }

  void normalise(Stretch edges) const {
    sweep<T>(heads_, [&]<class P>(Index head) HWY_ATTR {
      const P factor = scale<P>(edges.row, head);
      for (Index edge = edges.begin; edge < edges.end; ++edge) {
        T* value = value_at(edge, head);
        (P::load(value) * factor).store(value);
      }
    });
  }

  void sum_values(Stretch edges, T* sums) const {
    sweep<T>(heads_, [&]<class P>(Index head) HWY_ATTR {
      P sum = 0;
      for (Index edge = edges.begin; edge < edges.end; ++edge) sum = sum + P::load(value_at(edge, head));
      sum.store(sums + head);
    });
  }

  // A logit's gradient is its value, less its attention's share of the row's total.
  void differentiate(Stretch edges, const T* totals, T* sums) const {
    sweep<T>(heads_, [&]<class P>(Index head) HWY_ATTR {
      const P target = target_score<P>(edges.row, head), peak = shift<P>(edges.row, head);
      const P share = P::load(totals + edges.row * heads_ + head) * scale<P>(edges.row, head);
      P sum = 0;
      const auto exponent = [&](Index edge) HWY_ATTR { return logit_of(score(edge, head, target)) - peak; };
      for_each_power<P>(edges, exponent, [&](Index edge, P power) HWY_ATTR {
        T* value = value_at(edge, head);
        const P gradient = (P::load(value) - power * share) * where(score(edge, head, target) > 0, 1, slope_);
        gradient.store(value);
        sum = sum + gradient;
      });
      sum.store(sums + head);
    });
  }

  AttentionScores scores_;
  Index heads_;
  T slope_;
  T *peaks_, *sums_, *values_;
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
  sweep<T>(heads, [&]<class P>(Index head) HWY_ATTR {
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
      backend().reductions.reduce(Reduction::sum, dtype, {1, blocks, length}, partials.data(), d_vectors);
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

HWY_EXPORT(make);
const AttentionKernels* make_attention() { return HWY_DYNAMIC_DISPATCH(make)(); }

}  // namespace weft::kernels::cpu
#endif
