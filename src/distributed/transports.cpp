#include "distributed/transports.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "array/raw.hpp"
#include "base/fail.hpp"

namespace weft::distributed {
namespace {

// It starts no MPI, which would launch a daemon and open sockets for nothing.
class Alone final : public Transport {
 public:
  Alone() : Transport(0, 1, 0) {}
  void close() override {}

 private:
  GpuArray sum_over_ranks(const GpuArray& x) override { return raw::owned(x); }
  GpuArray copy_from_rank(const GpuArray& x, Index) override { return raw::owned(x); }
  std::vector<std::string> differing_texts(const std::string&, bool) override { return {}; }
};

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text = {};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail<RankError>("MPI failed: {}", text.data());
}

int ask(int (*question)(MPI_Comm, int*), MPI_Comm ranks) {
  int answer = 0;
  check(question(ranks, &answer));
  return answer;
}

int rank_on_this_machine() {
  MPI_Comm machine = MPI_COMM_NULL;
  check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  const int rank = ask(MPI_Comm_rank, machine);
  check(MPI_Comm_free(&machine));
  return rank;
}

// Its messages cannot be mistaken for the program's own, and its errors are returned.
MPI_Comm private_channel() {
  MPI_Comm channel = MPI_COMM_NULL;
  check(MPI_Comm_dup(MPI_COMM_WORLD, &channel));
  check(MPI_Comm_set_errhandler(channel, MPI_ERRORS_RETURN));
  return channel;
}

// Lets send(first, count) change a host copy of `x`, in pieces that MPI's int can count.
template <class Send>
GpuArray through_host(const GpuArray& x, const Send& send) {
  constexpr Index piece = Index{1} << 27;
  GpuArray staged = raw::transfer(x, Device::cpu());
  raw::make_writable(staged);
  for (Index done = 0; done < x.size(); done += piece) {
    const auto count = static_cast<int>(std::min(piece, x.size() - done));
    check(send(raw::data<std::byte>(staged) + done * element_size(x.dtype()), count));
  }
  return raw::transfer(staged, x.device());
}

// Whether the request was met within the time that a failed rank gives the others to hear of it.
bool is_met_soon(MPI_Request& request) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  for (int met = 0; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(1ms)) {
    check(MPI_Test(&request, &met, MPI_STATUS_IGNORE));
    if (met != 0) return true;
  }
  return false;
}

// Below MPI_THREAD_SERIALIZED, which the program may have chosen, only the thread that started MPI may call it.
void check_thread() {
  int level = 0, is_main = 0;
  check(MPI_Query_thread(&level));
  check(MPI_Is_thread_main(&is_main));
  if (level >= MPI_THREAD_SERIALIZED || is_main != 0) return;
  fail<ValueError>(
      "MPI was started for its main thread alone; make the ranks' calls there, or pass MPI_THREAD_SERIALIZED to "
      "MPI_Init_thread");
}

// It stays set after a failure: other ranks may still wait in that job, and would never join a new one.
std::atomic<bool> job_is_open = false;

class Mpi final : public Transport {
 public:
  explicit Mpi(bool owns_mpi)
      : Transport(ask(MPI_Comm_rank, MPI_COMM_WORLD), ask(MPI_Comm_size, MPI_COMM_WORLD), rank_on_this_machine()),
        owns_mpi_(owns_mpi) {}

  void close() override {
    check(MPI_Comm_free(&control_));
    check(MPI_Comm_free(&data_));
    if (owns_mpi_) check(MPI_Finalize());
    job_is_open = false;
  }

 private:
  GpuArray sum_over_ranks(const GpuArray& x) override {
    const DType dtype = x.dtype();
    MPI_Datatype type = dtype == DType::float32 ? MPI_FLOAT : dtype == DType::float64 ? MPI_DOUBLE : MPI_INT64_T;
    return through_host(
        x, [&](void* first, int count) { return MPI_Allreduce(MPI_IN_PLACE, first, count, type, MPI_SUM, data_); });
  }

  GpuArray copy_from_rank(const GpuArray& x, Index root) override {
    const auto width = static_cast<int>(element_size(x.dtype()));
    return through_host(x, [&](void* first, int count) {
      return MPI_Bcast(first, count * width, MPI_BYTE, static_cast<int>(root), data_);
    });
  }

  std::vector<std::string> differing_texts(const std::string& text, bool patient) override {
    check_thread();  // every call starts here
    // The bits that any rank's hash has set, and those that any has clear.
    const std::uint64_t hash = std::hash<std::string>()(text);
    auto bits = std::make_unique<std::array<std::uint64_t, 2>>(std::array{hash, ~hash});
    MPI_Request request = MPI_REQUEST_NULL;
    check(MPI_Iallreduce(MPI_IN_PLACE, bits->data(), 2, MPI_UINT64_T, MPI_BOR, control_, &request));
    if (patient) {
      check(MPI_Wait(&request, MPI_STATUS_IGNORE));
    } else if (!is_met_soon(request)) {
      [[maybe_unused]] const auto* still_in_use = bits.release();  // a collective cannot be cancelled
      fail<RankError>("the other ranks did not answer");
    }
    return ((*bits)[0] & (*bits)[1]) == 0 ? std::vector<std::string>() : gather_texts(text);
  }

  std::vector<std::string> gather_texts(const std::string& text) {
    const auto length = static_cast<int>(text.size());
    std::vector<int> lengths(size()), starts(size());
    check(MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, control_));
    std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
    std::string all(starts.back() + lengths.back(), '\0');
    check(MPI_Allgatherv(text.data(), length, MPI_CHAR, all.data(), lengths.data(), starts.data(), MPI_CHAR, control_));
    std::vector<std::string> texts(size());
    for (Index rank = 0; rank < size(); ++rank) texts[rank] = all.substr(starts[rank], lengths[rank]);
    return texts;
  }

  bool owns_mpi_;
  // Two, since a rank may fail, and report it, while the others are already sending data.
  MPI_Comm control_ = private_channel(), data_ = private_channel();
};

// By Open MPI's mpirun, or by a scheduler that speaks PMIx or PMI.
bool was_launched() {
  const auto names = {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"};
  return std::any_of(names.begin(), names.end(), [](const char* name) { return std::getenv(name) != nullptr; });
}

}  // namespace

std::unique_ptr<Transport> connect() {
  int started = 0, ended = 0, threading = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (ended != 0) fail<ValueError>("run: MPI has ended, and cannot start again; do all the work in one call of run");
  if (started == 0 && !was_launched()) return std::make_unique<Alone>();
  if (started != 0) check_thread();
  if (job_is_open.exchange(true)) {
    fail<ValueError>("run: an earlier job has failed or is still running; after a failure the program must exit");
  }
  if (started == 0) check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading));
  return std::make_unique<Mpi>(started == 0);
}

}  // namespace weft::distributed
