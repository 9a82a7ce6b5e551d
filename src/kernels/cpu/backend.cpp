#include "kernels/cpu/backend.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <string>

#include "base/fail.hpp"

#ifdef WEFT_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace weft::kernels::cpu {
namespace {

class HostMemory final : public Memory {
 public:
  void* allocate(Index bytes) override {
    constexpr Index cache_line = 64, huge_page = Index{2} << 20;
    const bool large = bytes >= huge_page;
    void* block = nullptr;
    if (posix_memalign(&block, large ? huge_page : cache_line, bytes) != 0) return nullptr;
    // Graph kernels read rows at random, and products walk down columns. With small pages both would miss the TLB.
    if (large) madvise(block, bytes / huge_page * huge_page, MADV_HUGEPAGE);
    return block;
  }
  void release(void* block, Index /*bytes*/) noexcept override { std::free(block); }
#ifdef WEFT_ADDRESS_SANITIZER
  // To the sanitizer, a cached block and the padding of a live one would otherwise be memory in use.
  void mark_usable(void* block, Index usable, Index bytes) noexcept override {
    __asan_poison_memory_region(block, bytes);
    __asan_unpoison_memory_region(block, usable);
  }
#endif
  void upload(void* device, const void* host, Index bytes) override { std::memcpy(device, host, bytes); }
  void download(void* host, const void* device, Index bytes) override { std::memcpy(host, device, bytes); }
  void synchronize() override {}
};

const Backend* make_backend() {
  const std::string name = fmt::format("CPU ({})", choose_instruction_set());
  auto* memory = new HostMemory;
  static auto* const pool = new Pool(Device::cpu(), *memory);
  const auto unlock = [] { pool->mutex().unlock(); };
  pthread_atfork([] { pool->mutex().lock(); }, unlock, unlock);
  return new Backend{.name = name,
                     .memory = *memory,
                     .pool = *pool,
                     .attention = *make_attention(),
                     .convolution = *make_convolution(),
                     .copies = *make_copies(),
                     .elementwise = *make_elementwise(),
                     .indexing = *make_indexing(),
                     .linalg = *make_linalg(),
                     .matmul = *make_matmul(),
                     .normalization = *make_normalization(),
                     .optimizer = *make_optimizer(),
                     .programs = *make_programs(),
                     .random = *make_random(),
                     .recurrent = *make_recurrent(),
                     .reductions = *make_reductions(),
                     .sparse = *make_sparse()};
}

}  // namespace

const Backend& backend() {
  static const Backend* const instance = make_backend();
  return *instance;
}

}  // namespace weft::kernels::cpu
