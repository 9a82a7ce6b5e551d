// What the sparse kernels compute at one edge and one column, each written once. T is a scalar on either device, or a
// SIMD pack on the CPU.
//
// sparse.hpp includes this file, and so does the CPU back end, once for each instruction set.

template <class T>
struct Edge {
  T own, neighbour, extra, weight, negative_slope;
};

// An edge of weight 0 is masked, so it sends no NaN or infinity either.
template <class T>
WEFT_HOST_DEVICE T weighted(T weight, T features) {
  return weight * where(weight == 0, 0, features);
}

struct Message : Reads<false> {
  WEFT_ELEMENT apply(const Edge<T>& edge) { return weighted(edge.weight, edge.neighbour); }
};

struct EdgeProduct : Reads<true> {
  static constexpr bool reads_weight = false;
  WEFT_ELEMENT apply(const Edge<T>& edge) { return edge.own * edge.neighbour; }
};

// `value` for a message that is its target's max or min, else 0.
template <class T>
WEFT_HOST_DEVICE T if_winner(T message, T extreme, T value) {
  return where(message == extreme, value, where(is_nan(message), value, 0));
}

// By target, with the extremes as `own`.
struct IsWinner : Reads<true> {
  WEFT_ELEMENT apply(const Edge<T>& edge) { return if_winner<T>(weighted(edge.weight, edge.neighbour), edge.own, 1); }
};

// These two go by source, with the extremes as `neighbour` and each winner's share of the gradient as `extra`.

struct WinnerFeatureGradient : Reads<true, Extra::of_neighbour> {
  WEFT_ELEMENT apply(const Edge<T>& edge) {
    return if_winner(weighted(edge.weight, edge.own), edge.neighbour, weighted(edge.weight, edge.extra));
  }
};

struct WinnerWeightGradient : Reads<true, Extra::of_neighbour> {
  WEFT_ELEMENT apply(const Edge<T>& edge) {
    return if_winner(weighted(edge.weight, edge.own), edge.neighbour, edge.extra * edge.own);
  }
};

// The weight times the slope of leaky_relu at the sum of the three features, which is the same from either end.
struct LeakySlope : Reads<true, Extra::of_edge> {
  WEFT_ELEMENT input(const Edge<T>& edge) { return (edge.own + edge.neighbour) + edge.extra; }
  WEFT_ELEMENT apply(const Edge<T>& edge) { return edge.weight * where(input(edge) > 0, 1, edge.negative_slope); }
};

// The weight times leaky_relu of that sum.
struct LeakyScore : LeakySlope {
  WEFT_ELEMENT apply(const Edge<T>& edge) { return LeakySlope::apply(edge) * input(edge); }
};

template <Reduction R>
using Combine = std::conditional_t<R == Reduction::sum, Add, std::conditional_t<R == Reduction::max, Maximum, Minimum>>;

// Calls visitor.operator()<Function, reduction>().
template <class Visitor>
void visit_edge_function(RowFold fold, const Visitor& visitor) {
  if (fold == RowFold::sum) return visitor.template operator()<Message, Reduction::sum>();
  if (fold == RowFold::max) return visitor.template operator()<Message, Reduction::max>();
  if (fold == RowFold::min) return visitor.template operator()<Message, Reduction::min>();
  if (fold == RowFold::winners) return visitor.template operator()<IsWinner, Reduction::sum>();
  if (fold == RowFold::slopes) return visitor.template operator()<LeakySlope, Reduction::sum>();
  visitor.template operator()<WinnerFeatureGradient, Reduction::sum>();
}

// Calls visitor.operator()<Function>().
template <class Visitor>
void visit_edge_function(HeadSum sum, const Visitor& visitor) {
  if (sum == HeadSum::products) return visitor.template operator()<EdgeProduct>();
  if (sum == HeadSum::scores) return visitor.template operator()<LeakyScore>();
  visitor.template operator()<WinnerWeightGradient>();
}
