#include <map>

#include "autodiff/op_table/table.hpp"

namespace weft::test {
namespace {

// The definition: a sum of products over every value of every letter.
Host summed(const Hosts& in, const std::vector<std::string>& terms, const std::string& result) {
  std::string letters;
  std::map<char, Index> extents;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    for (int axis = 0; axis < in[i].shape.ndim(); ++axis) {
      const char letter = terms[i][axis];
      if (!extents.contains(letter)) letters += letter;
      if (!extents.contains(letter) || in[i].shape[axis] != 1) extents[letter] = in[i].shape[axis];
    }
  }
  Shape all_extents;
  for (const char letter : letters) all_extents.push_back(extents[letter]);
  const auto part = [&](const Shape& of_all, const std::string& term) {
    Shape picked;
    for (const char letter : term) picked.push_back(of_all[static_cast<int>(letters.find(letter))]);
    return picked;
  };
  const Host products = tabulate(all_extents, [&](const Position& at) {
    double product = 1;
    for (std::size_t i = 0; i < terms.size(); ++i) product *= in[i].at(part(at, terms[i]));
    return product;
  });
  return fold_into(
      part(all_extents, result), products, [&](const Position& at) { return part(at, result); }, sum_of);
}

// `terms` and `result` spell the equation out.
Row row(const std::string& equation, const std::vector<Shape>& shapes, const std::vector<std::string>& terms,
        const std::string& result) {
  std::vector<Input> inputs(shapes.size(), data({}));
  for (std::size_t i = 0; i < shapes.size(); ++i) inputs[i] = finite(data(shapes[i]));
  const auto call = [equation, count = shapes.size()](Operands& in) {
    Arrays operands(count);
    for (std::size_t i = 0; i < count; ++i) operands[i] = in[i];
    return einsum(equation, operands);
  };
  return {"einsum", {equation, call}, inputs, [=](const Hosts& in) { return summed(in, terms, result); }, multiplied};
}

Rows einsum_rows() {
  return {
      row("bij, bjk -> kbi", {{n, 1, 2}, {n, 2, 2}}, {"bij", "bjk"}, "kbi"),
      row("ji,j", {{n, 2}, {n}}, {"ji", "j"}, "i"),
      row("ba", {{n, 2}}, {"ba"}, "ab"),
      row("iji->j", {{2, n, 2}}, {"iji"}, "j"),
      row("i,j->ij", {{n}, {2}}, {"i", "j"}, "ij"),
      row("ij,jk,k->i", {{n, 2}, {2, 2}, {2}}, {"ij", "jk", "k"}, "i"),
      row("...i,...i->...", {{n, 1, 2}, {2, 2}}, {"abi", "bi"}, "ab"),
      row("ij,->i", {{n, 2}, {}}, {"ij", ""}, "i"),
  };
}

GpuArray of_ones(const std::string& equation, const Shape& first, const Shape& second) {
  return einsum(equation, {ones(first), ones(second)});
}

Refusals einsum_refusals() {
  return {
      REFUSAL("einsum", ShapeError, of_ones("ij,jk", {2, 3}, {4, 5}), "'j'", "3", "4"),
      REFUSAL("einsum", ShapeError, of_ones("ij,jk", {2, 3}, {3}), "\"jk\"", "(3)"),
      REFUSAL("einsum", ShapeError, of_ones("ii,j", {2, 3}, {3}), "'i'", "(2, 3)"),
      REFUSAL("einsum", ShapeError, of_ones("...,...", {2}, {3}), "...", "2", "3"),
      REFUSAL("einsum", ValueError, of_ones("i", {2}, {2}), "1 operands", "2"),
      REFUSAL("einsum", ValueError, of_ones("i,j->k", {2}, {2}), "'k'"),
      REFUSAL("einsum", ValueError, of_ones("i,j->ii", {2}, {2}), "'i'"),
      REFUSAL("einsum", ValueError, of_ones("i,1", {2}, {2}), "'1'"),
      REFUSAL("einsum", ValueError, of_ones("i..,j", {2}, {2}), "'.'"),
      REFUSAL("einsum", ValueError, einsum("", {}), "0"),
  };
}

[[maybe_unused]] const bool einsum_added = add_to_table(einsum_rows, einsum_refusals);

}  // namespace
}  // namespace weft::test
