// Each lane of a head takes one pack, and the lanes add their products up to the edge's score.
#include "kernels/graph/dynamic_attention.hpp"

#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/graph/edge_fold.cuh"
#include "kernels/cuda/random_word.cuh"
#include "kernels/graph/sparse.hpp"

namespace weft::kernels::cuda {
namespace {

// What the walk by target leaves for the walk by source, for each edge and head.
template <class T>
struct EdgeGradient {
  T d_score, weight;
};

struct DynamicArguments {
  DynamicOperands operands;
  Index packs;    // of one head
  Divisor lanes;  // the columns of one head: a power of two, so the last ones may have no pack
  DynamicGradients gradients = {};
  void *edge_gradients = nullptr, *d_vector_of_targets = nullptr;
};

// The base of the Terms. A lane without a pack has zeros.
template <class T, int N>
struct DynamicLane {
  using Arguments = DynamicArguments;
  using Values = Pack<T, N>;
  struct Loaded {
    Values neighbour, input;  // of leaky_relu
    Id id;
  };
  const Arguments& in;
  Index row, head, lane;
  Values own, vector;

  __device__ DynamicLane(const Arguments& arguments, Index r, Index column, const void* features)
      : in(arguments),
        row(r),
        head(in.lanes.divide(column).quotient),
        lane(column - head * in.lanes.value()),
        own(read(features, r)),
        vector(read(in.operands.vector, 0)) {}

  __device__ Index in_head(Index item) const { return item * in.operands.heads.count + head; }
  __device__ Values read(const void* array, Index item) const {
    if (lane >= in.packs) return {};
    return as_packs<T, N>(array)[in_head(item) * in.packs + lane];
  }
  __device__ void write(void* array, Index item, Values values) const {
    if (lane < in.packs) static_cast<Values*>(array)[in_head(item) * in.packs + lane] = values;
  }
  __device__ Norm<T>& norm() const { return static_cast<Norm<T>*>(in.operands.norms)[in_head(row)]; }

  __device__ Loaded load_edge(const void* features, Id neighbour, Id id) const {
    Loaded loaded = {read(features, neighbour), {}, id};
    if (in.operands.edge_terms != nullptr) loaded.input = read(in.operands.edge_terms, id);
    for (int i = 0; i < N; ++i) loaded.input[i] += own[i] + loaded.neighbour[i];
    return loaded;
  }
  __device__ Loaded load(Id edge) const {
    return load_edge(in.operands.sources, in.operands.by_target.neighbours[edge], in.operands.edge_ids[edge]);
  }

  __device__ T slope(T input) const { return leaky_slope(input, static_cast<T>(in.operands.negative_slope)); }
  __device__ Values activated(Values input) const {
    for (int i = 0; i < N; ++i) input[i] = rounded_product(input[i], slope(input[i]));
    return input;
  }
  // All the head's lanes call it. It rounds alike wherever it is used, so that equal products cancel exactly.
  __device__ T dot(Values a, Values b) const {
    T sum = 0;
    for (int i = 0; i < N; ++i) sum = std::fma(a[i], b[i], sum);
    return combine_lanes(sum, Add<T>{}, static_cast<int>(in.lanes.value()));
  }
  __device__ T dropout_factor(Id id) const {
    const DropoutMask& mask = in.operands.dropout;
    return mask.drops_any() ? mask.apply(random_word(mask.key, in_head(id)), T{1}) : T{1};
  }
  static __device__ Values weighted(T weight, Values values) {
    for (int i = 0; i < N; ++i) values[i] = fn::weighted(weight, values[i]);
    return values;
  }
};

// The softmax-weighted mean of some messages, found in one pass. Unlike their sum, it cannot overflow.
template <class T, int N>
struct SoftmaxMean {
  struct Value {
    Norm<T> norm;
    T mean[N];
  };

  __device__ Value identity() const { return {Normalise<T>{}.identity(), {}}; }
  __device__ Value combine(Value a, Value b) const {
    const T gap = a.norm.max == b.norm.max ? T{0} : a.norm.max - b.norm.max, ratio = std::exp(-std::abs(gap));
    const T of_a = gap > 0 ? a.norm.sum : a.norm.sum * ratio, of_b = gap > 0 ? b.norm.sum * ratio : b.norm.sum;
    const T sum = of_a + of_b, inverse = sum == 0 ? T{0} : 1 / sum;
    Value both = {{gap > 0 ? a.norm.max : b.norm.max, sum}, {}};
    for (int i = 0; i < N; ++i)
      both.mean[i] = fn::weighted(of_a * inverse, a.mean[i]) + fn::weighted(of_b * inverse, b.mean[i]);
    return both;
  }
};

template <class T, int N>
struct AttendToSources : DynamicLane<T, N> {
  using Lane = DynamicLane<T, N>;
  using Reducer = SoftmaxMean<T, N>;

  __device__ AttendToSources(const DynamicArguments& arguments, Index r, Index column)
      : Lane(arguments, r, column, arguments.operands.targets) {}

  __device__ typename Reducer::Value use(Id /*edge*/, const typename Lane::Loaded& loaded) const {
    typename Reducer::Value value = {{this->dot(this->vector, this->activated(loaded.input)), 1}, {}};
    const Pack<T, N> message = Lane::weighted(this->dropout_factor(loaded.id), loaded.neighbour);
    for (int i = 0; i < N; ++i) value.mean[i] = message[i];
    return value;
  }
  __device__ void store(typename Reducer::Value value) const {
    Pack<T, N> out;
    for (int i = 0; i < N; ++i)
      out[i] = value.norm.is_masked() ? T{0} : std::isnan(value.norm.divisor()) ? value.norm.divisor() : value.mean[i];
    this->write(this->in.operands.out, this->row, out);
    if (this->lane == 0) this->norm() = value.norm;
  }
};

// This lane's value is the target's gradient, then the target's share of the vector's.
template <class T, int N>
struct TargetGradients : DynamicLane<T, N> {
  using Lane = DynamicLane<T, N>;
  using Reducer = Packed<Add<T>, 2 * N>;
  Pack<T, N> d_out;
  Norm<T> softmax;
  T mean_gradient;  // of the attention

  __device__ TargetGradients(const DynamicArguments& arguments, Index r, Index column)
      : Lane(arguments, r, column, arguments.operands.targets),
        d_out(this->read(arguments.gradients.d_out, r)),
        softmax(this->norm()),
        mean_gradient(this->dot(d_out, this->read(arguments.operands.out, r))) {}

  __device__ Pack<T, 2 * N> use(Id edge, const typename Lane::Loaded& loaded) const {
    const Pack<T, N> activated = this->activated(loaded.input);
    const T attention = softmax.softmax(this->dot(this->vector, activated)), factor = this->dropout_factor(loaded.id);
    const T d_score =
        fn::weighted(attention, this->dot(d_out, Lane::weighted(factor, loaded.neighbour)) - mean_gradient);
    if (this->lane == 0)
      static_cast<EdgeGradient<T>*>(this->in.edge_gradients)[this->in_head(edge)] = {d_score, attention * factor};
    Pack<T, 2 * N> value;
    for (int i = 0; i < N; ++i) {
      value[i] = d_score * this->slope(loaded.input[i]) * this->vector[i];
      value[N + i] = fn::weighted(d_score, activated[i]);
    }
    return value;
  }
  __device__ void store(Pack<T, 2 * N> sums) const {
    Pack<T, N> d_target, d_vector;
    for (int i = 0; i < N; ++i) {
      d_target[i] = sums[i];
      d_vector[i] = sums[N + i];
    }
    this->write(this->in.gradients.d_targets, this->row, d_target);
    this->write(this->in.d_vector_of_targets, this->row, d_vector);
  }
};

template <class T, int N>
struct SourceGradients : DynamicLane<T, N> {
  using Lane = DynamicLane<T, N>;
  using Reducer = Packed<Add<T>, N>;
  struct Loaded {
    Pack<T, N> input, d_out;
    EdgeGradient<T> gradient;
    Id id;
  };

  __device__ SourceGradients(const DynamicArguments& arguments, Index r, Index column)
      : Lane(arguments, r, column, arguments.operands.sources) {}

  __device__ Loaded load(Id edge) const {
    const DynamicArguments& from = this->in;
    const Id target = from.gradients.by_source.neighbours[edge], slot = from.gradients.by_source.slots[edge];
    const Id id = from.operands.edge_terms != nullptr ? from.operands.edge_ids[slot] : 0;
    return {this->load_edge(from.operands.targets, target, id).input, this->read(from.gradients.d_out, target),
            static_cast<const EdgeGradient<T>*>(from.edge_gradients)[this->in_head(slot)], id};
  }
  __device__ Pack<T, N> use(Id /*edge*/, const Loaded& loaded) const {
    Pack<T, N> d_input;
    for (int i = 0; i < N; ++i) d_input[i] = loaded.gradient.d_score * this->slope(loaded.input[i]) * this->vector[i];
    if (this->in.operands.edge_terms != nullptr) this->write(this->in.operands.edge_terms, loaded.id, d_input);
    return Reducer{}.combine(d_input, Lane::weighted(loaded.gradient.weight, loaded.d_out));
  }
  __device__ void store(Pack<T, N> sum) const { this->write(this->in.gradients.d_sources, this->row, sum); }
};

}  // namespace

template <class T, int N>
constexpr int resident_blocks<FoldEdges<AttendToSources<T, N>>> = 1;
template <class T, int N>
constexpr int resident_blocks<FoldEdges<TargetGradients<T, N>>> = 1;
template <class T, int N>
constexpr int resident_blocks<FoldEdges<SourceGradients<T, N>>> = 1;

namespace {

// Calls visitor.operator()<T, N>(arguments). The packs follow from the width alone, so both passes add in one order.
template <class Visitor>
void visit_heads(DType dtype, const DynamicOperands& operands, const Visitor& visitor) {
  const auto with_lanes = [&]<class T, int N>() {
    const Index packs = operands.heads.width / N;
    visitor.template operator()<T, N>(
        DynamicArguments{operands, packs, Divisor(std::bit_ceil(static_cast<unsigned>(packs)))});
  };
  visit_features(dtype, operands.heads, with_lanes, operands.sources);
}

class DynamicAttention final : public DynamicAttentionKernels {
 public:
  DynamicAttention(Context& context, const ReductionKernels& reductions) : context_(context), reductions_(reductions) {}

  bool takes(DType dtype, Index width) const override {
    if (dtype != DType::float32 && dtype != DType::float64) return false;
    const Index packed = Index{widest_access} / element_size(dtype);
    return (width % packed == 0 ? width / packed : width) <= warp_size;
  }

  void forward(DType dtype, const DynamicOperands& operands) const override {
    visit_heads(dtype, operands, [&]<class T, int N>(const DynamicArguments& arguments) {
      walk<AttendToSources<T, N>>(operands.by_target, arguments);
    });
  }

  void backward(DType dtype, const DynamicOperands& operands, const DynamicGradients& gradients) const override {
    const Index targets = operands.by_target.rows, size = operands.heads.count * operands.heads.width;
    visit_heads(dtype, operands, [&]<class T, int N>(DynamicArguments arguments) {
      const Scratch<EdgeGradient<T>> of_edges(context_.pool(), operands.by_target.edges * operands.heads.count);
      const Scratch<T> of_targets(context_.pool(), targets * size);
      arguments.gradients = gradients;
      arguments.edge_gradients = of_edges.data();
      arguments.d_vector_of_targets = of_targets.data();
      walk<TargetGradients<T, N>>(operands.by_target, arguments);
      walk<SourceGradients<T, N>>(gradients.by_source, arguments);
      reductions_.sum({}, dtype, {1, targets, size}, of_targets.data(), dtype, gradients.d_vector);
    });
  }

 private:
  template <class Term>
  void walk(const Adjacency& adjacency, const DynamicArguments& arguments) const {
    fold_edges<Term>(context_, adjacency, arguments.operands.heads.count * arguments.lanes.value(), arguments);
  }

  Context& context_;
  const ReductionKernels& reductions_;
};

}  // namespace

const DynamicAttentionKernels& make_dynamic_attention(Context& context, const ReductionKernels& reductions) {
  return *new DynamicAttention(context, reductions);
}

}  // namespace weft::kernels::cuda
