// The softmax over each target's edges. The guard lets this header in once for each instruction set.
#if defined(WEFT_EDGE_SOFTMAX_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef WEFT_EDGE_SOFTMAX_INL
#undef WEFT_EDGE_SOFTMAX_INL
#else
#define WEFT_EDGE_SOFTMAX_INL
#endif

#include "kernels/cpu/graph/rows.hpp"
#include "kernels/cpu/simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace weft::kernels::cpu::HWY_NAMESPACE {

inline constexpr Index edges_ahead = 8;  // enough to hide the latency of memory

#if HWY_TARGET != HWY_SCALAR
// A pack of four lanes, of which only the first two or three are loaded and stored.
template <class T, int count>
struct Few : Pack<hn::CappedTag<T, 4>> {
  using Four = Pack<hn::CappedTag<T, 4>>;
  using Two = Pack<hn::CappedTag<T, 2>>;

  template <class Value>
  HWY_INLINE Few(Value value) : Four(value) {}

  HWY_INLINE static Few load(const T* from) {
    const auto two = hn::ZeroExtendVector(typename Four::Tag(), Two::load(from).v);
    return count == 2 ? two : hn::InsertLane(two, 2, from[2]);
  }
  HWY_INLINE void store(T* to) const {
    Two(hn::LowerHalf(typename Two::Tag(), this->v)).store(to);
    if (count == 3) to[2] = hn::ExtractLane(this->v, 2);
  }
};
#else
template <class T, int count>
struct Few;
#endif

// As sweep, for a body that walks edges: the last two or three heads take one walk, not one each.
template <class T, class Body>
HWY_INLINE void sweep_heads(Index heads, const Body& body) {
  const Index few = Wide<T>::lanes >= 4 && heads % 4 > 1 ? heads % 4 : 0;
  sweep<T>(heads - few, body);
  if constexpr (Wide<T>::lanes >= 4) {
    if (few == 2) body.template operator()<Few<T, 2>>(heads - few);
    if (few == 3) body.template operator()<Few<T, 3>>(heads - few);
  }
}

// Calls use(edge, exp(exponent(edge))) for a stretch's edges. Narrow packs of several edges share a register meanwhile.
template <class P, class Exponent, class Use>
HWY_INLINE void for_each_power(Stretch edges, const Exponent& exponent, const Use& use) {
  using Full = Wide<typename P::T>;
  if constexpr (P::lanes == Full::lanes) {
    for (Index edge = edges.begin; edge < edges.end; ++edge) use(edge, exp(exponent(edge)));
  } else {
    using Whole = Pack<typename P::Tag>;
    typename P::T powers[piece_length * P::lanes + Full::lanes];
    const auto place = [&](Index edge) { return powers + (edge - edges.begin) * P::lanes; };
    for (Index edge = edges.begin; edge < edges.end; ++edge) Whole(exponent(edge)).store(place(edge));
    Full(0).store(place(edges.end));
    for (auto* at = powers; at < place(edges.end); at += Full::lanes) exp(Full::load(at)).store(at);
    for (Index edge = edges.begin; edge < edges.end; ++edge) use(edge, Whole::load(place(edge)));
  }
}

// It has one head in each SIMD lane. A `plain` one has edge scores alone.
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
    return scores_.edge_scores == nullptr ? of_nodes : P(of_nodes + edge_score<P>(edge, head));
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
    sweep_heads<T>(heads_, [&]<class P>(Index head) HWY_ATTR {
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
    sweep_heads<T>(heads_, [&]<class P>(Index head) HWY_ATTR {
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
    sweep_heads<T>(heads_, [&]<class P>(Index head) HWY_ATTR {
      const P factor = scale<P>(edges.row, head);
      for (Index edge = edges.begin; edge < edges.end; ++edge) {
        T* value = value_at(edge, head);
        P(P::load(value) * factor).store(value);
      }
    });
  }

  void sum_values(Stretch edges, T* sums) const {
    sweep_heads<T>(heads_, [&]<class P>(Index head) HWY_ATTR {
      P sum = 0;
      for (Index edge = edges.begin; edge < edges.end; ++edge) sum = sum + P::load(value_at(edge, head));
      sum.store(sums + head);
    });
  }

  // A logit's gradient is its value, less its attention's share of the row's total.
  void differentiate(Stretch edges, const T* totals, T* sums) const {
    sweep_heads<T>(heads_, [&]<class P>(Index head) HWY_ATTR {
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

}  // namespace weft::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
