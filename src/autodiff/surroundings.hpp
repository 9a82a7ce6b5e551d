// What a function reads besides its arguments: parameters, buffers, and the modes of modules. Scopes on each thread may
// stand between it and them, to substitute a value, to log the reads, or to answer them from such a log.
#pragma once

#include <map>
#include <memory>
#include <utility>
#include <variant>
#include <vector>

#include "weft/autodiff/parameter.hpp"

namespace weft {

struct ParameterRead {
  Parameter parameter;
  GpuArray value;
  bool substituted;
};

struct ReadLog {
  std::vector<ParameterRead> parameters;
  Arrays buffers;
  std::vector<bool> modes;
};

using Substitutes = std::vector<std::pair<Parameter, GpuArray>>;
struct Logging {
  ReadLog* log;
};
struct Replaying {
  const ReadLog* log;
  std::size_t parameters_read = 0, buffers_read = 0, modes_read = 0;
};
using BufferSlot = std::shared_ptr<GpuArray>;
// Takes the writes to buffers, which so last only as long as it does.
struct Rehearsing {
  std::map<BufferSlot, GpuArray> written;
};
using Surrounding = std::variant<Substitutes, Logging, Replaying, Rehearsing>;

void push_surrounding(Surrounding scope);
void pop_surrounding();

class SurroundingScope {
 public:
  explicit SurroundingScope(Surrounding scope) { push_surrounding(std::move(scope)); }
  SurroundingScope(const SurroundingScope&) = delete;
  SurroundingScope& operator=(const SurroundingScope&) = delete;
  ~SurroundingScope() { pop_surrounding(); }
};

ParameterRead read_parameter(const Parameter& parameter);
GpuArray read_buffer(const BufferSlot& slot);
// A replay writes nothing, since the first run did.
void write_buffer(const BufferSlot& slot, GpuArray value);
// `mode`, unless a replay says what it was.
bool read_mode(bool mode);

// For a function that did something else when it ran again.
[[noreturn]] void fail_replay();

}  // namespace weft
