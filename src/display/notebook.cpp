#include "display/notebook.hpp"

#include <atomic>
#include <cstring>
#include <map>
#include <sstream>
#include <thread>

#include "autodiff/recording.hpp"

namespace weft {
namespace {

// A process has one kernel, and only that kernel's thread uses attached_notebook.
std::atomic<std::thread::id> kernel_thread;
detail::Notebook attached_notebook;

// The cell's unindented lines that declare a Tape, each cut off after the tape's name.
std::string tape_declarations(const std::string& code) {
  std::istringstream lines(code);
  std::string found;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("weft::")) line.erase(0, std::strlen("weft::"));
    if (line.starts_with("Tape ")) found += line.substr(0, line.find_first_of("({;"));
  }
  return found;
}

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
  const std::string declared = tape_declarations(code);
  SerialRange& tapes = tapes_by_cell[declared.empty() ? code : declared];
  stop_tapes(tapes);
  tapes.first = next_serial();
  const bool succeeded = execute();
  tapes.end = next_serial();
  if (!succeeded) stop_tapes(tapes);
}

}  // namespace weft
