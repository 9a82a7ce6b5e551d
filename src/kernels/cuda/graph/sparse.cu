#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/graph/edge_fold.cuh"
#include "kernels/graph/sparse.hpp"

namespace weft::kernels::cuda {
namespace {

struct SparseArguments {
  EdgeOperands operands;
  Index packs;    // of one head
  Divisor lanes;  // the columns of one head, in the sense of edge_fold.cuh
  void* out;
};

// The base of the Terms that evaluate F. A column is one of a head's lanes.
template <class F, class T, int N>
struct EdgeReader {
  using Arguments = SparseArguments;
  using Values = Pack<T, N>;
  struct Loaded {
    Values neighbour, extra, weight;
    Id slot;
  };
  const Arguments& in;
  Index row, head, lane;
  Values own = {};

  __device__ EdgeReader(const Arguments& arguments, Index r, Index column)
      : in(arguments), row(r), head(in.lanes.divide(column).quotient), lane(column - head * in.lanes.value()) {
    own = own_at(first_pack());
  }

  // A lane that has no pack reads the first, and ignores it.
  __device__ Index first_pack() const { return lane < in.packs ? lane : 0; }
  __device__ Index at(Index node, Index pack) const {
    return (node * in.operands.heads.count + head) * in.packs + pack;
  }
  __device__ Values own_at(Index pack) const {
    return F::reads_own ? as_packs<T, N>(in.operands.own)[at(row, pack)] : Values{};
  }

  __device__ Loaded load(Id edge) const { return load(edge, first_pack()); }
  __device__ Loaded load(Id edge, Index pack) const {
    const EdgeOperands& from = in.operands;
    const Id neighbour = from.adjacency.neighbours[edge], slot = slot_of(from.adjacency.slots, edge);
    Loaded loaded = {as_packs<T, N>(from.neighbour)[at(neighbour, pack)],
                     {},
                     Values::filled(static_cast<T>(from.weights.uniform)),
                     slot};
    if (F::extra == Extra::of_neighbour) loaded.extra = as_packs<T, N>(from.extra)[at(neighbour, pack)];
    if (F::extra == Extra::of_edge && from.extra != nullptr) loaded.extra = as_packs<T, N>(from.extra)[at(slot, pack)];
    if (F::reads_weight && from.weights.data != nullptr) {
      const T* weights = static_cast<const T*>(from.weights.data) + slot * from.weights.stride;
      loaded.weight = from.weights.by_column ? as_packs<T, N>(weights)[at(0, pack)] : Values::filled(weights[head]);
    }
    return loaded;
  }

  __device__ Values evaluate(Values values, const Loaded& loaded) const {
    for (int i = 0; i < N; ++i) {
      values[i] = F::apply(fn::Edge<T>{values[i], loaded.neighbour[i], loaded.extra[i], loaded.weight[i],
                                       static_cast<T>(in.operands.negative_slope)});
    }
    return values;
  }
};

template <class T, Reduction R>
struct Combining {
  using Value = T;
  using Result = T;

  __device__ T identity() const { return identity_of<T, R>; }
  __device__ T combine(T a, T b) const { return fn::Combine<R>::apply(a, b); }
};

// Each lane takes one pack.
template <class F, Reduction R, class T, int N>
struct FoldRows : EdgeReader<F, T, N> {
  using Reader = EdgeReader<F, T, N>;
  using Reducer = Packed<Combining<T, R>, N>;
  using Reader::Reader;

  __device__ Pack<T, N> use(Id /*edge*/, const typename Reader::Loaded& loaded) const {
    const Pack<T, N> values = this->evaluate(this->own, loaded);
    if (const EdgeOperands& from = this->in.operands; F::extra == Extra::of_edge && from.overwrites_extra) {
      const_cast<Pack<T, N>*>(as_packs<T, N>(from.extra))[this->at(loaded.slot, this->lane)] = values;
    }
    return values;
  }
  __device__ void store(Pack<T, N> total) const {
    const Id* offsets = this->in.operands.adjacency.offsets + this->row;
    if (R != Reduction::sum && offsets[0] == offsets[1]) total = {};
    if constexpr (std::is_same_v<F, fn::Message> && R == Reduction::sum) {
      for (int i = 0; i < N; ++i) {
        if (!std::isfinite(total[i]))
          total[i] = wide_sum_of_messages<T>(this->in.operands, this->row, this->at(0, this->lane) * N + i);
      }
    }
    static_cast<Pack<T, N>*>(this->in.out)[this->at(this->row, this->lane)] = total;
  }
};

// A head's lanes are a power of two, within a warp. They take its packs in turn.
template <class F, class T, int N>
struct SumHeads : EdgeReader<F, T, N> {
  using Reader = EdgeReader<F, T, N>;
  using Reducer = Discard;
  using Reader::Reader;

  __device__ Discard::Value use(Id edge, const typename Reader::Loaded& loaded) const {
    const SparseArguments& with = this->in;
    const Packed<Add<T>, N> add = {};
    T sum = this->lane < with.packs ? add.merge(this->evaluate(this->own, loaded)) : T{0};
#pragma unroll 1
    for (const Index pack : Steps{this->lane + with.lanes.value(), with.packs, with.lanes.value()}) {
      sum += add.merge(this->evaluate(this->own_at(pack), this->load(edge, pack)));
    }
    sum = combine_lanes(sum, Add<T>{}, static_cast<int>(with.lanes.value()));
    if (this->lane == 0) static_cast<T*>(with.out)[loaded.slot * with.operands.heads.count + this->head] = sum;
    return {};
  }
};

}  // namespace

template <class F, class T, int N>
constexpr int resident_blocks<FoldEdges<SumHeads<F, T, N>>> = N == 1 ? 3 : 2;

namespace {

// Calls visitor.operator()<T, N>() with the widest packs that the operands, and any further array of features, allow.
template <class Visitor>
void visit_operands(DType dtype, const EdgeOperands& in, const void* further, const Visitor& visitor) {
  visit_features(dtype, in.heads, visitor, in.neighbour, in.own, in.extra, further,
                 in.weights.by_column ? in.weights.data : nullptr);
}

class Sparse final : public SparseKernels {
 public:
  explicit Sparse(Context& context) : context_(context) {}

  void fold_rows(RowFold fold, DType dtype, const EdgeOperands& in, void* out) const override {
    visit_operands(dtype, in, out, [&]<class T, int N>() {
      const Index packs = in.heads.width / N;
      fn::visit_edge_function(fold, [&]<class F, Reduction R>() { run<FoldRows<F, R, T, N>>(in, packs, packs, out); });
    });
  }

  void sum_heads(HeadSum sum, DType dtype, const EdgeOperands& in, void* out) const override {
    visit_operands(dtype, in, nullptr, [&]<class T, int N>() {
      const Index packs = in.heads.width / N;
      const Index lanes = std::bit_ceil(static_cast<unsigned>(std::min(packs, Index{warp_size})));
      fn::visit_edge_function(sum, [&]<class F>() { run<SumHeads<F, T, N>>(in, packs, lanes, out); });
    });
  }

 private:
  template <class Term>
  void run(const EdgeOperands& in, Index packs, Index lanes, void* out) const {
    fold_edges<Term>(context_, in.adjacency, in.heads.count * lanes, {in, packs, Divisor(lanes), out});
  }

  Context& context_;
};

}  // namespace

const SparseKernels& make_sparse(Context& context) { return *new Sparse(context); }

}  // namespace weft::kernels::cuda
