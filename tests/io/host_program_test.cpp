// Weft inside a program that forks, is interrupted, exits, or changes files behind it.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <atomic>
#include <cfenv>
#include <csignal>
#include <thread>

#include "io/files.hpp"
#include "io/scratch.hpp"
#include "support/test.hpp"
#include "support/threads.hpp"
#include "weft/weft.hpp"

namespace weft::test {
namespace {

// The wait status of a forked child that exits with what `body` returns. One that hangs is killed.
int status_of_child(const std::function<int()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(body());
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

DEVICE_TEST(HostProgram, AForkedChildComputesOnTheCpuAndIsRefusedTheGpu) {
  const OnThreads threads(2);
  const GpuArray x = ones({300, 300}), on_cpu = x.to(Device::cpu());
  const auto total = [](const GpuArray& a) {
    return sum(matmul(a, a) + matmul(a.to(DType::float64), a)).item<double>();
  };
  ASSERT_EQ(total(on_cpu), 54e6);
  std::atomic<bool> done = false;
  std::thread allocator([&] {
    while (!done) zeros({10}, DType::float32, Device::cpu());
  });
  for (int i = 0; i < 5; ++i) {
    EXPECT_EQ(status_of_child([&] {
                const bool refused = is_error(thrown_by([&] { return x + x; }), typeid(DeviceError), {"forked"});
                return total(on_cpu) == 54e6 && refused == x.device().is_gpu() ? 0 : 1;
              }),
              0);
  }
  done = true;
  allocator.join();
}

CPU_TEST(HostProgram, ASignalDuringASaveLeavesNothing) {
  const Scratch scratch;
  const Fields arrays{{"x", ones({100'000})}};
  const std::vector<std::function<void()>> saves{[&] { save_npy(scratch.path("a"), arrays.at("x")); },
                                                 [&] { save_npz(scratch.path("a"), arrays); },
                                                 [&] { save_safetensors(scratch.path("a"), arrays); }};
  for (const auto& save : saves) {
    const int status = status_of_child([&] {
      // The limit on a file's size times the signal to the middle of the save.
      const rlimit limit{1000, 1000};
      setrlimit(RLIMIT_FSIZE, &limit);
      std::signal(SIGINT, SIG_DFL);
      std::signal(SIGXFSZ, [](int) { std::raise(SIGINT); });
      save();
      return 0;
    });
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT);
    EXPECT_EQ(scratch.file_count(), 0);
  }
}

struct SavesAtExit {
  std::string path;
  SavesAtExit() = default;
  SavesAtExit(const SavesAtExit&) = delete;
  SavesAtExit& operator=(const SavesAtExit&) = delete;
  ~SavesAtExit() {
    const GpuArray x = path.empty() ? GpuArray() : ones({2, 2}, DType::float32, Device::cpu());
    if (!path.empty()) save_npz(path, {{"x", matmul(x, x)}});
  }
} saves_at_exit;

CPU_TEST(HostProgram, TheDestructorOfAGlobalSaves) {
  if (gpu_count() > 0) GTEST_SKIP() << "a forked child cannot run CUDA's exit handlers";
  const Scratch scratch;
  save_npz(scratch.path("a"), {{"x", ones({1})}});
  const int status = status_of_child([&]() -> int {
    saves_at_exit.path = scratch.path("a");
    std::exit(0);
  });
  ASSERT_EQ(status, 0);
  EXPECT_TRUE(holds(load_npz(scratch.path("a")).at("x"), {2, 2}, {2, 2, 2, 2}));
}

CPU_TEST(HostProgram, TrainsWithFloatingPointTraps) {
  const Graph graph(3, array({0, 1}), array({1, 1}));
  std::feclearexcept(FE_ALL_EXCEPT);  // a flag that an earlier test left would trap at once
  feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
  const GpuArray a = array({1.0F, 2.0F, 300.0F}), quotient = a / a;
  nn::Chain model{nn::GATConv(3, 3),
                  elu,
                  nn::BatchNorm(3),
                  nn::GCNConv(3, 3),
                  nn::LayerNorm(3),
                  nn::Dropout(0.1),
                  nn::SAGEConv(3, 3, {.aggregate = Reduce::max}),
                  nn::MultiheadAttention(3, 1)};
  nn::Adam adam(model.parameters());
  Tape tape;
  const GpuArray y = nn::LSTM(3, 3)(unsqueeze(model(graph, randn({3, 3}) * a), 0)).output;
  adam.step(nn::clip_grad_norm(tape.gradients(nn::cross_entropy(y[0], arange(3))), 1));
  fedisableexcept(FE_ALL_EXCEPT);
  EXPECT_TRUE(holds(quotient, {3}, {1, 1, 1}));
}

DEVICE_TEST(HostProgram, AMappedFileThatIsRewrittenIsRefused) {
  const Scratch scratch;
  const FeatureKey key = FeatureKey::node("x");
  save_npy(scratch.path("other"), arange(4, DType::int32));
  save_npy(scratch.path("x"), ones({4}));
  FeatureStore store;
  store.add_file(key, scratch.path("x"));
  std::ofstream(scratch.path("x"), std::ios::binary) << bytes_of(scratch.path("other"));
  EXPECT_ERROR(IoError, store.read(key, array({1})), "rewritten");
  store.add_file(key, scratch.path("x"));
  save_npy(scratch.path("x"), ones({9}));
  EXPECT_TRUE(holds(store.read(key, array({3})), {1}, {3})) << "a save renames, so the old values stay";
}

DEVICE_TEST(HostProgram, ADamagedCheckpointIsRefused) {
  const Scratch scratch;
  nn::Linear model(64, 64);
  nn::save_checkpoint(scratch.path("run"), model, {});
  std::string bytes = bytes_of(scratch.path("run"));
  bytes.replace(bytes.size() / 2, 4096, 4096, '\0');
  EXPECT_ERROR(FormatError, nn::load_checkpoint(scratch.file_with(bytes), model, {}), "checksum");
}

DEVICE_TEST(HostProgram, ResumingWithOtherOptionsIsRefused) {
  const Scratch scratch;
  nn::Linear model(2, 2);
  const Parameters all = model.parameters();
  const std::vector<std::array<nn::Optimizer, 2>> pairs{
      {nn::Adam(all), nn::Adam(all, {.beta2 = 0.99})},
      {nn::AdamW(all), nn::AdamW(all, {.weight_decay = 0.5})},
      {nn::SGD(all, {.lr = 1, .momentum = 0.9}), nn::SGD(all, {.lr = 1, .momentum = 0.8})},
      {nn::RMSprop(all), nn::RMSprop(all, {.eps = 1e-3})}};
  for (auto pair : pairs) {
    nn::Optimizer &saved = pair[0], &other = pair[1];
    nn::save_checkpoint(scratch.path("run"), model, saved);
    EXPECT_ERROR(ValueError, nn::load_checkpoint(scratch.path("run"), model, other), "but the one given has");
    EXPECT_NO_THROW(nn::load_checkpoint(scratch.path("run"), model, saved));
  }
}

}  // namespace
}  // namespace weft::test
