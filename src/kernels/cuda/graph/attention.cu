#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/graph/edge_terms.cuh"

namespace weft::kernels::cuda {
namespace {

constexpr int sides = 2;

// A task is one head of one node, whose packs the team's rows share.
template <class T, int N>
struct ScoreNodes {
  Team team;
  Index tasks, packs;
  Divisor heads;
  const Pack<T, N>*features, *vectors[sides];
  T* scores;

  __device__ void operator()() const {
    for (const Index task : team.items(tasks)) {
      const Index head = heads.divide(task).remainder;
      Pack<T, sides> sums = {};
      for (const Index pack : Steps{team.row(), packs, team.rows()}) {
        const Pack<T, N> values = features[task * packs + pack];
        for (int side = 0; side < sides; ++side) sums[side] += dot(values, vectors[side][head * packs + pack]);
      }
      sums = team.combine(sums, Packed<Add<T>, sides>{});
      if (team.row() != 0) continue;
      for (int side = 0; side < sides; ++side) scores[side * tasks + task] = sums[side];
    }
  }
};

// A task is a range of nodes, and gives its own (sides, heads, width) sums for the vectors' gradient.
template <class T, int N>
struct ScoreNodesBackward {
  using Add = Packed<cuda::Add<T>, N>;

  AxisSplit split;
  Index heads;
  Divisor packs;
  const Pack<T, N>*features, *vectors[sides];
  const T* d_scores;
  Pack<T, N>*d_features, *sums;

  __device__ void operator()() const {
    const Team& team = split.team;
    for (const Index item : team.items(split.tasks)) {
      const Team::Place place = team.place(item);
      const AxisSplit::Part part = split.part(place);
      const Index head = packs.divide(place.column).quotient;
      Pack<T, N> d_vectors[sides] = {};
      for (int step = 0; step < part.steps; ++step) {
        const Index node = part.first + Index{step} * team.rows(), position = node * team.width() + place.column;
        const Pack<T, N> values = features[position];
        Pack<T, N> d_values = d_features[position];
        for (int side = 0; side < sides; ++side) {
          const T d_score = d_scores[(side * split.length + node) * heads + head];
          d_values = Add{}.combine(d_values, scaled(vectors[side][place.column], d_score));
          d_vectors[side] = Add{}.combine(d_vectors[side], scaled(values, d_score));
        }
        d_features[position] = d_values;
      }
#pragma unroll
      for (int side = 0; side < sides; ++side) {
        const Pack<T, N> sum = team.combine(d_vectors[side], Add{});
        if (place.active && team.row() == 0) sums[(place.task * sides + side) * team.width() + place.column] = sum;
      }
    }
  }
};

template <class T, int N>
void aggregate_packs(Context& context, const Adjacency& adjacency, AggregateArguments<T, N> arguments) {
  const auto fold = [&]<class Term>(Index lanes) {
    arguments.lanes = Divisor(lanes);
    fold_edges<Term>(context, adjacency, arguments.heads * lanes, arguments);
  };
  if (arguments.own != nullptr && arguments.packs <= warp_size) {
    return fold.template operator()<Aggregate<T, N, true>>(std::bit_ceil(static_cast<unsigned>(arguments.packs)));
  }
  fold.template operator()<Aggregate<T, N, false>>(arguments.packs);
  if (arguments.own != nullptr) fold.template operator()<RescaleWideHeads<T, N>>(warp_size);
}

class Attention final : public AttentionKernels {
 public:
  Attention(Context& context, const ReductionKernels& reductions) : context_(context), reductions_(reductions) {}

  void score_nodes(DType dtype, Index nodes, Heads heads, const void* features, const void* const vectors[2],
                   void* scores) const override {
    const auto score = [&]<class T, int N>() {
      const Index packs = heads.width / N, tasks = nodes * heads.count;
      const Team team(1, packs / 2, warp_size);
      launch(context_, team.grid<T>(context_, tasks),
             ScoreNodes<T, N>{team,
                              tasks,
                              packs,
                              Divisor(heads.count),
                              as_packs<T, N>(features),
                              {as_packs<T, N>(vectors[0]), as_packs<T, N>(vectors[1])},
                              static_cast<T*>(scores)});
    };
    visit_features(dtype, heads, score, features, vectors[0], vectors[1]);
  }

  void score_nodes_backward(DType dtype, Index nodes, Heads heads, const void* features, const void* const vectors[2],
                            const void* d_scores, void* d_features, void* d_vectors) const override {
    const auto differentiate = [&]<class T, int N>() {
      const Index size = heads.count * heads.width;
      const AxisSplit split(1, nodes, size / N);
      const Scratch<T> partials(context_.pool(), split.tasks > 1 ? split.tasks * sides * size : 0);
      void* sums = split.tasks > 1 ? partials.data() : d_vectors;
      launch(context_, split.team.grid<Pack<T, N>>(context_, split.tasks),
             ScoreNodesBackward<T, N>{split,
                                      heads.count,
                                      Divisor(heads.width / N),
                                      as_packs<T, N>(features),
                                      {as_packs<T, N>(vectors[0]), as_packs<T, N>(vectors[1])},
                                      static_cast<const T*>(d_scores),
                                      static_cast<Pack<T, N>*>(d_features),
                                      static_cast<Pack<T, N>*>(sums)});
      if (split.tasks > 1) reductions_.sum({}, dtype, {1, split.tasks, sides * size}, sums, dtype, d_vectors);
    };
    visit_features(dtype, heads, differentiate, features, vectors[0], vectors[1], d_features, d_vectors);
  }

  void weigh_edges(DType dtype, const AttentionScores& scores, void* norms, void* weights) const override {
    visit_float(dtype, [&]<class T>() {
      const SoftmaxArguments<T> arguments = {scores, static_cast<Norm<T>*>(norms), static_cast<T*>(weights)};
      fold_edges<FindNorms<T>>(context_, scores.by_target, scores.heads, arguments);
      fold_edges<WriteWeights<T>>(context_, scores.by_target, scores.heads, arguments);
    });
  }

  void weigh_edges_backward(DType dtype, const AttentionScores& scores, const void* norms, void* edge_values,
                            void* d_target_scores) const override {
    visit_float(dtype, [&]<class T>() {
      const Scratch<T> totals(context_.pool(), scores.by_target.rows * scores.heads);
      sum_edges(dtype, scores.by_target, scores.heads, edge_values, totals.data());
      const SoftmaxArguments<T> arguments = {scores, static_cast<Norm<T>*>(const_cast<void*>(norms)),
                                             static_cast<T*>(edge_values), static_cast<T*>(d_target_scores)};
      fold_edges<ScoreGradients<T>>(context_, scores.by_target, scores.heads, {arguments, totals.data()});
    });
  }

  void aggregate(DType dtype, const Adjacency& adjacency, Heads heads, void* weights, const void* features,
                 const void* own, void* out) const override {
    const auto sum = [&]<class T, int N>() {
      aggregate_packs<T, N>(context_, adjacency,
                            {adjacency.neighbours,
                             adjacency.slots,
                             heads.count,
                             heads.width / N,
                             {},
                             static_cast<T*>(weights),
                             as_packs<T, N>(features),
                             as_packs<T, N>(own),
                             static_cast<Pack<T, N>*>(out)});
    };
    visit_features(dtype, heads, sum, features, own, out);
  }

  void sum_edges(DType dtype, const Adjacency& adjacency, Index heads, const void* edge_values,
                 void* out) const override {
    visit_float(dtype, [&]<class T>() {
      fold_edges<SumEdges<T>>(context_, adjacency, heads,
                              {adjacency.slots, heads, static_cast<const T*>(edge_values), static_cast<T*>(out)});
    });
  }

 private:
  Context& context_;
  const ReductionKernels& reductions_;
};

}  // namespace

const AttentionKernels& make_attention(Context& context, const ReductionKernels& reductions) {
  return *new Attention(context, reductions);
}

}  // namespace weft::kernels::cuda
