#include "support/peers.hpp"

#include <map>
#include <stdexcept>

#include "support/test.hpp"
#include "weft/io/npy.hpp"

namespace weft::test {
namespace {

Fields with_prefix(const std::string& prefix, const Fields& entries) {
  Fields found;
  for (const auto& [name, value] : entries) {
    if (name.starts_with(prefix + '.')) found[name.substr(prefix.size() + 1)] = value;
  }
  return found;
}

}  // namespace

Fields fixture(const std::string& topic) { return load_npz(source_path("tests/fixtures/" + topic + ".npz")); }

Fields under(const std::string& prefix, const Fields& entries) {
  Fields found = with_prefix(prefix, entries);
  if (found.empty()) throw std::runtime_error("the fixture has no entries named " + prefix + ".*");
  return found;
}

Fields peer_case(const std::string& topic, const std::string& prefix) {
  static std::map<std::string, Fields> on_host;
  if (!on_host.contains(topic)) {
    const OnCpu scope;
    on_host[topic] = fixture(topic);
  }
  Fields entries = under(prefix, on_host[topic]);
  for (auto& entry : entries) entry.second = entry.second.to(default_device());
  return entries;
}

void check_against_peer(const Fields& peer, nn::Module& module, const std::function<GpuArray(const Fields&)>& forward) {
  for (const Route route : both_routes) {
    for (const DType dtype : float_dtypes) {
      TRACE(route_name(route) << ", " << dtype);
      const OnRoute scope(route);
      module.to(dtype);
      module.load_state(with_prefix("state", peer));
      Tape tape;
      Fields inputs = under("input", peer);
      for (auto& input : inputs) {
        if (is_floating(input.second.dtype())) input.second = tape.watch(input.second.to(dtype));
      }
      const GpuArray output = forward(inputs);
      EXPECT_EQ(output.dtype(), dtype);
      ASSERT_TRUE(near(output, peer.at("output"), tolerance_of(dtype)));
      const Gradients gradients = tape.pullback({output}, {peer.at("cotangent").to(dtype)});
      for (const auto& [name, expected] : under("gradient", peer)) {
        const GpuArray gradient = inputs.contains(name) ? gradients[inputs[name]] : gradients[module.parameter(name)];
        EXPECT_TRUE(near(gradient, expected, tolerance_of(dtype))) << "the gradient of " << name;
      }
    }
  }
}

}  // namespace weft::test
