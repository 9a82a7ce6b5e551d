#include "display/notebook.hpp"

#include <atomic>
#include <map>
#include <thread>

#include "autodiff/recording.hpp"

namespace weft {
namespace {

// A process has one kernel, and only that kernel's thread uses the rest.
std::atomic<std::thread::id> kernel_thread;
detail::Notebook attached_notebook;

}  // namespace

const detail::Notebook* running_notebook() {
  return kernel_thread == std::this_thread::get_id() ? &attached_notebook : nullptr;
}

void detail::attach_notebook(const Notebook& notebook) {
  attached_notebook = notebook;
  kernel_thread = notebook.show != nullptr ? std::this_thread::get_id() : std::thread::id();
}

void detail::run_cell(const std::string& code, const std::function<bool()>& execute) {
  static auto& tapes_by_cell = *new std::map<std::string, SerialRange>;
  SerialRange& tapes = tapes_by_cell[code];
  stop_tapes(tapes);
  tapes.first = next_serial();
  const bool went_well = execute();
  tapes.end = next_serial();
  if (!went_well) stop_tapes(tapes);
}

}  // namespace weft
