// The cost of the tape, and of ops that only move elements.
#include <omp.h>

#include <cstring>
#include <memory>
#include <vector>

#include "workload.hpp"

namespace weft::bench {
namespace {

constexpr Index copied_bytes = Index{64} << 20;

Arrays random_arrays(int count, const Shape& shape) {
  Arrays arrays(count);
  for (GpuArray& each : arrays) each = randn(shape);
  return arrays;
}

Step tape_small() {
  return forward_and_backward(random_arrays(2, {16}), {}, [](const Arrays& inputs) {
    const GpuArray &x = inputs[0], &w = inputs[1];
    GpuArray y = x;
    for (int i = 0; i < 500; ++i) y = tanh(y * w + x);
    return sum(y);
  });
}

// The bandwidth that cat_middle is held to: memcpy of as many bytes, on every thread, without Weft.
Step copy() {
  if (default_device().is_gpu()) throw Skipped("on a GPU, the reference is the copy in peers/torch_peer.py");
  const auto memory = std::make_shared<std::vector<char>>(2 * copied_bytes, 1);
  return [memory] {
#pragma omp parallel
    {
      const Index first = copied_bytes * omp_get_thread_num() / omp_get_num_threads();
      const Index last = copied_bytes * (omp_get_thread_num() + 1) / omp_get_num_threads();
      std::memcpy(memory->data() + copied_bytes + first, memory->data() + first, last - first);
    }
  };
}

// The rate that products are held to.
Step product() {
  return [sides = random_arrays(2, {2048, 2048})] { matmul(sides[0], sides[1]); };
}

Step cat_middle() {
  return [parts = random_arrays(4, {256, 64, 256})] { cat(parts, 1); };
}

Step cat_many() {
  return forward_and_backward(random_arrays(512, {64, 1, 128}), {64, 512, 128},
                              [](const Arrays& parts) { return cat(parts, 1); });
}

Step gather_rows() {
  const GpuArray index = skewed_ids(1'000'000, 100'000);
  return forward_and_backward({randn({100'000, 64})}, {1'000'000, 64},
                              [index](const Arrays& inputs) { return gather(inputs[0], index); });
}

[[maybe_unused]] const bool arrays_added = add_workload("tape_small", tape_small) && add_workload("copy", copy) &&
                                           add_workload("matmul", product) && add_workload("cat_middle", cat_middle) &&
                                           add_workload("cat_many", cat_many) &&
                                           add_workload("gather_rows", gather_rows);

}  // namespace
}  // namespace weft::bench
