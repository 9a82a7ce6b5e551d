// The tape_small workload in LibTorch, free of the cost of Python.
#include <sys/resource.h>
#include <torch/torch.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

int main() {
  const auto x = torch::randn({16}, torch::requires_grad());
  const auto w = torch::randn({16}, torch::requires_grad());
  std::vector<double> seconds;
  for (int run = 0; run < 201; ++run) {
    const auto start = std::chrono::steady_clock::now();
    {
      auto y = x;
      for (int i = 0; i < 500; ++i) y = torch::tanh(y * w + x);
      torch::autograd::grad({y.sum()}, {x, w});
    }
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(seconds.begin(), seconds.end());
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  std::printf("{\"median_ms\": %g, \"process_MB\": %g}\n", 1000 * seconds[seconds.size() / 2],
              usage.ru_maxrss * 1024e-6);
}
