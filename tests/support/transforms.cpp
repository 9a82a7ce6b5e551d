#include "support/transforms.hpp"

#include <algorithm>

#include "support/test.hpp"

namespace weft::test {
namespace {

constexpr double transform_tolerance = 1e-11;

// The result, and then the gradient of a weighted sum of it in each float input.
Arrays with_input_gradients(const Function& function, const Arrays& inputs) {
  Tape tape;
  Arrays watched = inputs;
  GpuArray anchor = tape.watch(zeros({}, DType::float64));  // a tape refuses a constant alone
  for (GpuArray& input : watched) input = is_floating(input.dtype()) ? tape.watch(input) : input;
  Arrays all{function(watched)};
  const GpuArray result = all.front().to(DType::float64);
  const Gradients gradients =
      tape.gradients(anchor + sum(result * cos(stop_gradient(where(isfinite(result), result, 0)))));
  for (const GpuArray& input : watched) {
    if (is_floating(input.dtype())) all.push_back(gradients[input]);
  }
  return all;
}

GpuArray column_of(const std::vector<Arrays>& rows, std::size_t position) {
  Arrays column;
  for (const Arrays& row : rows) column.push_back(row[position]);
  return stack(column);
}

}  // namespace

void check_vmap(const Function& function, std::vector<Arrays> slices, const std::vector<bool>& varies) {
  Arrays whole = slices.front();
  std::vector<Arrays> looped;
  for (Arrays& slice : slices) {
    for (std::size_t i = 0; i < whole.size(); ++i) slice[i] = varies[i] ? slice[i] : whole[i];
    looped.push_back(with_input_gradients(function, slice));
  }
  for (std::size_t i = 0; i < whole.size(); ++i) whole[i] = varies[i] ? column_of(slices, i) : whole[i];
  const auto mapped = [&](const MultiFunction& of_slice, const Arrays& all) {
    Arrays varying;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (varies[i]) varying.push_back(all[i]);
    }
    const MultiFunction with_shared = [&](const Arrays& given) {
      Arrays inputs = all;
      for (std::size_t i = 0, next = 0; i < all.size(); ++i) inputs[i] = varies[i] ? given[next++] : all[i];
      return of_slice(inputs);
    };
    return vmap(with_shared, varying);
  };
  const Arrays inside = mapped([&](const Arrays& in) { return with_input_gradients(function, in); }, whole);
  const Arrays outside = with_input_gradients(
      [&](const Arrays& all) { return mapped([&](const Arrays& in) { return Arrays{function(in)}; }, all)[0]; }, whole);
  EXPECT_EQ(outside[0].dtype(), looped[0][0].dtype());
  for (std::size_t i = 0; i < inside.size(); ++i) {
    const GpuArray expected = column_of(looped, i);
    EXPECT_TRUE(near(inside[i], expected, transform_tolerance)) << "vmap of gradients, array " << i;
    EXPECT_TRUE(
        near(outside[i], outside[i].ndim() < expected.ndim() ? sum(expected, 0) : expected, transform_tolerance))
        << "gradients of vmap, array " << i;
  }
}

void check_forward_mode(const Function& function, const Arrays& inputs) {
  // The inputs move in a plane through the given ones.
  std::vector<Arrays> directions(2);
  for (Arrays& direction : directions) {
    for (const GpuArray& input : inputs) direction.push_back(randn(input.shape(), DType::float64, input.device()));
  }
  const UnaryFunction on_plane = [&](const GpuArray& at) {
    Arrays moved = inputs;
    for (std::size_t i = 0; i < moved.size(); ++i) {
      if (is_floating(moved[i].dtype())) moved[i] = moved[i] + at[0] * directions[0][i] + at[1] * directions[1][i];
    }
    seed(5);
    return function(moved);
  };
  const GpuArray origin = zeros({2}, DType::float64), tangent = jvp(on_plane, origin, array({1.0, 0.0}));
  const GpuArray columns = jacobian(on_plane, origin),
                 cotangent = randn(tangent.shape(), DType::float64, tangent.device());
  const GpuArray expected = grad([&](const GpuArray& at) { return sum(on_plane(at) * cotangent); }, origin);
  EXPECT_TRUE(near(sum(tangent * cotangent), expected[0], transform_tolerance)) << "jvp";
  EXPECT_TRUE(near(sum(reshape(columns.to(tangent.device()) * unsqueeze(cotangent, -1), {tangent.size(), 2}), 0),
                   expected, transform_tolerance))
      << "jacobian";
}

void check_layer_transforms(const nn::Module& layer, const Function& function, std::vector<Arrays> slices) {
  const auto parameters = layer.named_parameters();
  const std::size_t inputs = slices[0].size(), count = inputs + parameters.size();
  for (Arrays& slice : slices) {
    for (const auto& named : parameters) slice.push_back(randn(named.second.value().shape(), DType::float64) / 2);
  }
  const Function with_parameters = [&](const Arrays& all) {
    Fields values;
    for (std::size_t i = 0; i < parameters.size(); ++i) values[parameters[i].first] = all[inputs + i];
    const nn::Substitute scope(layer, values);
    return function({all.begin(), all.end() - std::ssize(parameters)});
  };
  check_forward_mode(with_parameters, slices[0]);
  const nn::Evaluating evaluating;
  for (const bool maps_parameters : {false, true}) {
    std::vector<bool> varies(count);
    for (std::size_t i = 0; i < count; ++i) varies[i] = (i >= inputs) == maps_parameters;
    if (std::ranges::count(varies, true) > 0) check_vmap(with_parameters, slices, varies);
  }
}

Index count_nodes(const Tape& tape, const std::string& op) {
  const std::string text = tape.to_graphviz(), label = "[label=\"" + op + "\\n";
  Index count = 0;
  for (std::size_t at = text.find(label); at != std::string::npos; at = text.find(label, at + 1)) ++count;
  return count;
}

}  // namespace weft::test
