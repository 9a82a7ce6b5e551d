#include "kernels/cpu/parallel.hpp"

#include <omp.h>
#include <pthread.h>
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/fail.hpp"
#include "base/shapes.hpp"
#include "weft/kernels/devices.hpp"

namespace weft {
namespace {

// ThreadSanitizer cannot see how libgomp orders its threads, so its build does without them.
#ifdef WEFT_PLAIN_THREADS
constexpr bool uses_openmp = false;
#else
constexpr bool uses_openmp = true;
#endif

constexpr int most_threads = 1024;
std::atomic<int> chosen_threads = 0;

// libgomp would wait for ever for the threads that a forked child does not inherit.
bool is_forked = false;
#if __has_include(<sys/single_threaded.h>)
bool has_had_threads() { return __libc_single_threaded == 0; }
#else
bool has_had_threads() { return true; }
#endif
[[maybe_unused]] const int watches_for_fork =
    pthread_atfork(nullptr, nullptr, [] { is_forked = is_forked || has_had_threads(); });

// It allocates nothing, so work in place, such as an optimiser's step, cannot fail half way.
template <class Work>
void run_on_threads(int threads, const Work& work) {
  if constexpr (uses_openmp) {
#pragma omp parallel num_threads(threads)
    work();
  } else {
    std::vector<std::jthread> helpers;
    while (std::ssize(helpers) + 1 < threads) helpers.emplace_back(work);
    work();
  }
}

}  // namespace

int num_threads() {
  if (is_forked) return 1;
  const int chosen = chosen_threads.load(std::memory_order_relaxed);
  return chosen > 0 ? chosen : omp_get_max_threads();
}

void set_num_threads(int count) {
  if (count < 1 || count > most_threads) {
    fail<ValueError>("set_num_threads: the count must be from 1 to {}, not {}", most_threads, count);
  }
  chosen_threads = count;
}

namespace kernels::cpu {

LibraryThreads::LibraryThreads() : before_(omp_get_max_threads()) {
  omp_set_num_threads(uses_openmp ? num_threads() : 1);
}
LibraryThreads::~LibraryThreads() { omp_set_num_threads(before_); }

void run_in_parallel(Index count, Index grain, const std::function<void(Index, Index)>& body) {
  constexpr Index ranges_per_thread = 16;  // evens out skewed items and busy cores
  const int threads = omp_in_parallel() != 0 ? 1 : num_threads();
  const Index ranges = std::min(count / grain, threads * ranges_per_thread);
  if (threads == 1 || ranges <= 1) return body(0, count);

  const Index length = ceil_div(count, ranges);
  std::atomic<Index> next = 0;
  std::exception_ptr error;
  std::once_flag first_error;
  run_on_threads(threads, [&] {
    const NoTraps on_this_thread;
    try {
      for (Index begin = 0; (begin = next.fetch_add(length)) < count;) body(begin, std::min(begin + length, count));
    } catch (...) {
      std::call_once(first_error, [&] { error = std::current_exception(); });
    }
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace kernels::cpu
}  // namespace weft
