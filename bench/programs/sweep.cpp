// Looks for cliffs: the cost of one unit of work over many shapes, and how it grows with size.
//
//   weft_sweep [gat] [copies] [scaling]
#include <weft/weft.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <iostream>
#include <map>
#include <string>
#include <vector>

using namespace weft;

namespace {

// The least of a few runs, after one that warms up.
double seconds_of(const std::function<void()>& step) {
  std::vector<double> times;
  for (double total = 0; times.size() < 4 || (total < 0.1 && times.size() < 50); total += times.back()) {
    const auto start = std::chrono::steady_clock::now();
    step();
    synchronize();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return *std::min_element(times.begin() + 1, times.end());
}

double seconds_both_ways(const GpuArray& x, const UnaryFunction& forward) {
  const GpuArray cotangent = randn(forward(x).shape());
  return seconds_of([&] {
    Tape tape;
    tape.pullback({forward(tape.watch(x))}, {cotangent});
  });
}

// With ten edges for each node.
Graph graph_of(const std::string& kind, Index nodes) {
  const GpuArray u = rand({10 * nodes}, DType::float64);
  const GpuArray targets = kind == "uniform" ? u * nodes : kind == "skewed" ? u * u * nodes : u * 0;
  return {nodes, randint(0, nodes, u.shape()), targets.to(DType::int64)};
}

double gat_seconds(const Graph& graph, Index heads, Index width) {
  const nn::GATConv layer(16, width, {.heads = heads});
  return seconds_both_ways(randn({graph.num_nodes(), 16}), [&](const GpuArray& x) { return layer(graph, x); });
}

void sweep_gat() {
  const std::vector<Index> widths{3, 4, 7, 8, 16, 17, 32, 64, 100, 256};
  std::printf("GAT, forward and backward: ns for each edge and head, by width\n%-16s", "");
  for (const Index width : widths) std::printf("%7ld", width);
  for (const char* kind : {"uniform", "skewed", "one hub"}) {
    const Graph graph = graph_of(kind, 10'000);
    for (const Index heads : {1, 2, 3, 4, 8, 16}) {
      std::printf("\n%-8s%2ld heads", kind, heads);
      const auto units = static_cast<double>(graph.num_edges() * heads);
      for (const Index width : widths) std::printf("%7.0f", 1e9 * gat_seconds(graph, heads, width) / units);
    }
  }
  std::printf("\n\n");
}

// A row is what lies after `axis`. Before it are no other axes, or many short stretches of it.
void sweep_copies() {
  constexpr Index elements = Index{1} << 22;
  std::printf("GB/s written, by the kernel and composed\n%9s %5s %15s %15s %15s\n", "row bytes", "axis", "cat",
              "gather", "scatter");
  for (const Index row : {1, 2, 3, 4, 16, 64, 256, 1024}) {
    for (const int axis : {0, 1}) {
      const Index length = axis == 0 ? elements / row : 64;
      const Shape shape = axis == 0 ? Shape{length, row} : Shape{elements / row / length, length, row};
      const GpuArray x = randn(shape), index = randint(0, length, {length});
      const Index quarter = length / 4;
      Arrays parts = split(x, {quarter, quarter, quarter, length - 3 * quarter}, axis);
      for (GpuArray& part : parts) part = part * 1;
      std::printf("%9ld %5d", 4 * row, axis);
      for (const auto& op :
           std::vector<std::function<void()>>{[&] { cat(parts, axis); }, [&] { gather(x, index, axis); },
                                              [&] { scatter(x, index, length, Reduce::sum, axis); }}) {
        const double kernel = seconds_of(op);
        const Composed composed;
        std::printf(" %7.1f %7.1f", 4e-9 * elements / kernel, 4e-9 * elements / seconds_of(op));
      }
      std::printf("\n");
    }
  }
  std::printf("\n");
}

void report_growth(const char* what, Index size, const std::function<double(Index)>& seconds_at) {
  const double small = seconds_at(size), large = seconds_at(10 * size);
  std::printf("%-12s %9ld: %7.1f ms; ten times as many take %.1f times as long\n", what, size, 1e3 * small,
              large / small);
  release_cached_memory(default_device());
}

void sweep_scaling() {
  report_growth("GAT edges", 1'000'000, [](Index edges) { return gat_seconds(graph_of("skewed", edges / 10), 8, 16); });
  report_growth("LSTM steps", 500, [](Index steps) {
    const nn::LSTM layer(64, 64);
    return seconds_both_ways(randn({steps, 64, 64}), [&](const GpuArray& x) { return layer(x).output; });
  });
  report_growth("tape nodes", 100'000, [](Index nodes) {
    return seconds_both_ways(randn({16}), [&](const GpuArray& x) {
      GpuArray y = x;
      for (Index i = 0; i < nodes; i += 2) y = sin(y) + x;
      return y;
    });
  });
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)()> sweeps{
      {"gat", sweep_gat}, {"copies", sweep_copies}, {"scaling", sweep_scaling}};
  std::vector<std::string> names(argv + 1, argv + argc);
  if (names.empty()) names = {"gat", "copies", "scaling"};
  for (const std::string& name : names) {
    if (!sweeps.contains(name)) throw ValueError("there is no sweep '" + name + "', only gat, copies and scaling");
    sweeps.at(name)();
  }
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
