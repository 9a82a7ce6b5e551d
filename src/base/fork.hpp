#pragma once

#include <pthread.h>

#include <mutex>

namespace weft {

// The one mutex for the state that `Tag` names. fork waits for it, since a child would inherit it locked by a thread
// that the child lacks. No other such mutex may be taken while it is held.
template <class Tag>
std::mutex& fork_safe_mutex() {
  static std::mutex mutex;
  static const auto unlock = [] { mutex.unlock(); };
  [[maybe_unused]] static const int registered = pthread_atfork([] { mutex.lock(); }, unlock, unlock);
  return mutex;
}

}  // namespace weft
