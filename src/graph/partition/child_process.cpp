#include "graph/partition/child_process.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <memory>
#include <system_error>

#include "base/fail.hpp"

namespace weft::metis {
namespace {

// How the child ended. This lies in shared memory, followed by the values. The exit status cannot serve, since the
// program's own SIGCHLD handler may reap the child.
struct Outcome {
  enum class Kind : std::uint64_t { killed, done, out_of_memory, failed };
  Kind kind;
  std::array<char, 256> message;

  idx_t* values() { return reinterpret_cast<idx_t*>(this + 1); }
};

[[noreturn]] void fail_to_start(int error) {
  if (error == ENOMEM) fail<OutOfMemory>("partition: there is no memory for METIS's process");
  fail<Error>("partition: cannot start a process for METIS: {}", std::generic_category().message(error));
}

[[noreturn]] void run_child(pid_t parent, const std::function<std::vector<idx_t>()>& work, Outcome& outcome) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    if (getppid() == parent) std::ranges::copy(work(), outcome.values());
    outcome.kind = Outcome::Kind::done;
  } catch (const std::bad_alloc&) {
    outcome.kind = Outcome::Kind::out_of_memory;
  } catch (const std::exception& error) {
    std::strncpy(outcome.message.data(), error.what(), outcome.message.size() - 1);
    outcome.kind = Outcome::Kind::failed;
  }
  _exit(0);  // the program's buffers and destructors are the parent's to run
}

}  // namespace

std::vector<idx_t> in_child_process(idx_t count, const std::function<std::vector<idx_t>()>& work) {
  const std::size_t bytes = sizeof(Outcome) + count * sizeof(idx_t);
  void* shared = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) fail_to_start(errno);
  const auto unmap = [bytes](Outcome* start) { munmap(start, bytes); };
  const std::unique_ptr<Outcome, decltype(unmap)> outcome(new (shared) Outcome(), unmap);

  // A signal to the whole process group is the parent's to handle. METIS raises SIGABRT when it has no memory.
  sigset_t blocked, before;
  sigfillset(&blocked);
  sigdelset(&blocked, SIGABRT);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const pid_t parent = getpid(), child = fork();
  if (child == 0) run_child(parent, work, *outcome);
  const int error = errno;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (child < 0) fail_to_start(error);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));

  if (outcome->kind == Outcome::Kind::done) return {outcome->values(), outcome->values() + count};
  if (outcome->kind == Outcome::Kind::failed) fail<Error>("partition: {}", outcome->message.data());
  if (outcome->kind == Outcome::Kind::killed)
    fail<Error>("partition: METIS's process was killed, perhaps for lack of memory");
  fail<OutOfMemory>("partition: METIS ran out of memory on {} nodes", count);
}

}  // namespace weft::metis
