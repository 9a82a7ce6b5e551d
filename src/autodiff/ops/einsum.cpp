#include "weft/autodiff/ops/einsum.hpp"

#include <algorithm>
#include <map>
#include <string_view>

#include "array/raw.hpp"
#include "autodiff/op_call.hpp"
#include "autodiff/ops/elementwise.hpp"
#include "base/fail.hpp"
#include "base/shapes.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/matmul.hpp"
#include "weft/autodiff/ops/rearranging.hpp"
#include "weft/autodiff/ops/reductions.hpp"
#include "weft/autodiff/ops/views.hpp"

namespace weft {
namespace {

// A letter for each axis. The axes of "..." get digits, counted so that they line up from the right.
using Labels = std::string;
constexpr std::string_view dots = "...", dot_labels = "76543210";

struct Factor {
  GpuArray array;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }
int axis_of(const Labels& labels, char label) { return static_cast<int>(labels.find(label)); }
bool is_letter(char label) { return (label >= 'a' && label <= 'z') || (label >= 'A' && label <= 'Z'); }

template <class Keep>
Labels only(Labels labels, const Keep& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

// One term of the equation, with "..." standing for `dot_axes` axes.
Labels parse_term(const std::string& equation, std::string term, Index dot_axes) {
  const std::size_t at = term.find(dots);
  if (at != std::string::npos) term.erase(at, dots.size());
  if (const auto bad = std::find_if_not(term.begin(), term.end(), is_letter); bad != term.end()) {
    fail<ValueError>("einsum: '{}' in \"{}\" is out of place: a term holds letters and at most one \"...\"", *bad,
                     equation);
  }
  if (at != std::string::npos && dot_axes > 0) term.insert(at, dot_labels.substr(dot_labels.size() - dot_axes));
  return term;
}

std::vector<Factor> parse_operands(const std::string& equation, const std::string& terms, const Arrays& operands) {
  if (const auto count = std::count(terms.begin(), terms.end(), ',') + 1; count != std::ssize(operands)) {
    fail<ValueError>("einsum: \"{}\" names {} operands, but {} were given", equation, count, operands.size());
  }
  std::vector<Factor> factors;
  std::size_t start = 0;
  for (const GpuArray& operand : operands) {
    raw::check_same_device("einsum", operands.front(), operand);
    const std::string term = terms.substr(start, terms.find(',', start) - start);
    start += term.size() + 1;
    const Labels labels =
        parse_term(equation, term, operand.ndim() - std::count_if(term.begin(), term.end(), is_letter));
    if (std::ssize(labels) != operand.ndim()) {
      fail<ShapeError>("einsum: \"{}\" in \"{}\" does not match operand {}, of shape {}", term, equation,
                       factors.size(), operand.shape());
    }
    factors.push_back({operand, labels});
  }
  return factors;
}

// Without a term, it is "..." and then the letters that occur once, in alphabetical order.
Labels parse_result(const std::string& equation, const std::optional<std::string>& term, const Labels& used) {
  const auto dot_axes =
      std::count_if(dot_labels.begin(), dot_labels.end(), [&](char label) { return has(used, label); });
  Labels once =
      only(used, [&](char label) { return is_letter(label) && std::count(used.begin(), used.end(), label) == 1; });
  std::sort(once.begin(), once.end());
  Labels result = parse_term(equation, term.value_or("..." + once), dot_axes);
  for (const char label : result) {
    if (!has(used, label) || result.find(label) != result.rfind(label)) {
      fail<ValueError>("einsum: '{}' in the result of \"{}\" must occur there once, and in an operand", label,
                       equation);
    }
  }
  if (result.size() > max_rank) fail<ShapeError>("einsum: the result of \"{}\" has over {} axes", equation, max_rank);
  return result;
}

class Contraction {
 public:
  Contraction(const std::string& equation, std::vector<Factor> factors, Labels result)
      : factors_(std::move(factors)), result_(std::move(result)) {
    for (Factor& factor : factors_) {
      take_diagonals(equation, factor);
      for (const char label : factor.labels)
        note_extent(equation, label, factor.array.size(axis_of(factor.labels, label)));
    }
    // An axis that broadcasts is as good as absent.
    for (Factor& factor : factors_) {
      factor.labels = only(factor.labels, [&](char label) {
        return factor.array.size(axis_of(factor.labels, label)) == extents_[label];
      });
      factor.array = reshape(factor.array, shape_of(factor.labels));
    }
  }

  GpuArray run() {
    while (factors_.size() > 1) {
      const auto [first, second] = cheapest_pair();
      factors_[first] = contract(factors_[first], factors_[second], needed_beyond(first, second));
      factors_.erase(factors_.begin() + static_cast<Index>(second));
    }
    return arranged(factors_.front(), result_);
  }

 private:
  static void take_diagonals(const std::string& equation, Factor& factor) {
    for (const char label : Labels(factor.labels)) {
      const auto first = factor.labels.find(label), last = factor.labels.rfind(label);
      if (first == last) continue;
      if (factor.array.size(static_cast<int>(first)) != factor.array.size(static_cast<int>(last))) {
        fail<ShapeError>("einsum: '{}' in \"{}\" names axes of different sizes in shape {}", label, equation,
                         factor.array.shape());
      }
      factor.array = diagonal(factor.array, 0, static_cast<int>(first), static_cast<int>(last));
      factor.labels.erase(last, 1).erase(first, 1).push_back(label);
    }
  }

  void note_extent(const std::string& equation, char label, Index extent) {
    Index& known = extents_.try_emplace(label, 1).first->second;
    if (known != 1 && extent != 1 && known != extent) {
      fail<ShapeError>("einsum: '{}' in \"{}\" has size {} in one operand and {} in another",
                       is_letter(label) ? std::string(1, label) : std::string(dots), equation, known, extent);
    }
    if (extent != 1) known = extent;
  }

  Shape shape_of(const Labels& labels) const {
    if (labels.size() > max_rank) fail<ShapeError>("einsum: a partial product would have over {} axes", max_rank);
    Shape shape;
    for (const char label : labels) shape.push_back(extents_.at(label));
    return shape;
  }

  Labels needed_beyond(std::size_t first, std::size_t second) const {
    Labels needed = result_;
    for (std::size_t i = 0; i < factors_.size(); ++i) {
      if (i != first && i != second) needed += factors_[i].labels;
    }
    return needed;
  }

  std::pair<std::size_t, std::size_t> cheapest_pair() const {
    std::multimap<double, std::pair<std::size_t, std::size_t>> by_size;
    for (std::size_t second = 1; second < factors_.size(); ++second) {
      for (std::size_t first = 0; first < second; ++first) {
        const Labels theirs = factors_[first].labels + factors_[second].labels, needed = needed_beyond(first, second);
        double size = 1;
        for (const auto& [label, extent] : extents_)
          size *= has(theirs, label) && has(needed, label) ? static_cast<double>(extent) : 1;
        by_size.insert({size, {first, second}});
      }
    }
    return by_size.begin()->second;
  }

  // The factor with these axes in this order, summed over its others.
  static GpuArray arranged(const Factor& factor, const Labels& labels) {
    const Labels kept = only(factor.labels, [&](char label) { return has(labels, label); });
    Axes summed, order;
    for (const char label : factor.labels) {
      if (!has(labels, label)) summed.push_back(axis_of(factor.labels, label));
    }
    for (const char label : labels) order.push_back(axis_of(kept, label));
    return transpose(summed.empty() ? factor.array : sum(factor.array, summed).to(factor.array.dtype()), order);
  }

  Factor contract(const Factor& a, const Factor& b, const Labels& needed) const {
    const Labels batch = only(a.labels, [&](char label) { return has(b.labels, label) && has(needed, label); });
    const Labels depth = only(a.labels, [&](char label) { return has(b.labels, label) && !has(needed, label); });
    const Labels rows = only(a.labels, [&](char label) { return !has(b.labels, label) && has(needed, label); });
    const Labels columns = only(b.labels, [&](char label) { return !has(a.labels, label) && has(needed, label); });
    const auto size = [&](const Labels& labels) { return size_of(shape_of(labels)); };
    const GpuArray left = reshape(arranged(a, batch + rows + depth), {size(batch), size(rows), size(depth)});
    const GpuArray right = reshape(arranged(b, batch + depth + columns), {size(batch), size(depth), size(columns)});
    const Labels labels = batch + rows + columns;
    return {reshape(depth.empty() ? left * right : matmul(left, right), shape_of(labels)), labels};
  }

  std::vector<Factor> factors_;
  Labels result_;
  std::map<char, Index> extents_;
};

}  // namespace

GpuArray einsum(const std::string& equation, const Arrays& operands) {
  const OpCall call("einsum", Route::composed);
  std::string text = equation;
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  std::vector<Factor> factors = parse_operands(equation, text.substr(0, arrow), operands);
  Labels used;
  DType dtype = DType::boolean;
  for (const Factor& factor : factors) {
    used += factor.labels;
    dtype = promote_types(dtype, factor.array.dtype());
  }
  DType working = dtype = product_dtype(dtype);
  for (const Factor& factor : factors) working = working_dtype(working, factor.array.dtype());
  for (Factor& factor : factors) factor.array = factor.array.to(working);
  const auto result = arrow == std::string::npos ? std::nullopt : std::optional(text.substr(arrow + 2));
  return converted(Contraction(equation, std::move(factors), parse_result(equation, result, used)).run(), dtype);
}

}  // namespace weft
