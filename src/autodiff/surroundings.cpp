#include "autodiff/surroundings.hpp"

#include <algorithm>
#include <optional>

#include "autodiff/parameter_access.hpp"
#include "base/fail.hpp"
#include "base/per_thread.hpp"

namespace weft {
namespace {

std::vector<Surrounding>& open_scopes() { return per_thread<std::vector<Surrounding>>(); }

// Asks the scopes from the innermost, until one has an answer, and gives that to the logs that were passed.
template <class T, class Answer>
T read_through_scopes(T otherwise, std::vector<T> ReadLog::*entries, const Answer& answer_of) {
  auto& scopes = open_scopes();
  std::optional<T> answer;
  auto scope = scopes.rbegin();
  for (; scope != scopes.rend() && !answer; ++scope) answer = answer_of(*scope);
  if (!answer) answer = std::move(otherwise);
  for (auto passed = scopes.rbegin(); passed != scope; ++passed) {
    if (const auto* logging = std::get_if<Logging>(&*passed)) (logging->log->*entries).push_back(*answer);
  }
  return std::move(*answer);
}

template <class T>
T next_entry(const std::vector<T>& entries, std::size_t& position) {
  if (position == entries.size()) fail_replay();
  return entries[position++];
}

}  // namespace

void push_surrounding(Surrounding scope) { open_scopes().push_back(std::move(scope)); }

void pop_surrounding() {
  if (!open_scopes().empty()) open_scopes().pop_back();
}

ParameterRead read_parameter(const Parameter& parameter) {
  const auto answer_of = [&](Surrounding& scope) -> std::optional<ParameterRead> {
    if (auto* replay = std::get_if<Replaying>(&scope)) {
      ParameterRead read = next_entry(replay->log->parameters, replay->parameters_read);
      if (!read.parameter.is(parameter)) fail_replay();
      return read;
    }
    if (const auto* substitutes = std::get_if<Substitutes>(&scope)) {
      for (const auto& [slot, value] : *substitutes) {
        if (slot.is(parameter)) return ParameterRead{parameter, value, true};
      }
    }
    return std::nullopt;
  };
  return read_through_scopes({parameter, stored_value(parameter), false}, &ReadLog::parameters, answer_of);
}

GpuArray read_buffer(const BufferSlot& slot) {
  return read_through_scopes(*slot, &ReadLog::buffers, [&](Surrounding& scope) -> std::optional<GpuArray> {
    if (auto* replay = std::get_if<Replaying>(&scope)) return next_entry(replay->log->buffers, replay->buffers_read);
    const auto* rehearsal = std::get_if<Rehearsing>(&scope);
    if (rehearsal != nullptr && rehearsal->written.contains(slot)) return rehearsal->written.at(slot);
    return std::nullopt;
  });
}

void write_buffer(const BufferSlot& slot, GpuArray value) {
  auto& scopes = open_scopes();
  const auto taker = std::find_if(scopes.rbegin(), scopes.rend(), [](const Surrounding& scope) {
    return std::holds_alternative<Replaying>(scope) || std::holds_alternative<Rehearsing>(scope);
  });
  if (taker == scopes.rend()) {
    *slot = std::move(value);
  } else if (auto* rehearsal = std::get_if<Rehearsing>(&*taker)) {
    rehearsal->written[slot] = std::move(value);
  }
}

bool read_mode(bool mode) {
  return read_through_scopes(mode, &ReadLog::modes, [](Surrounding& scope) -> std::optional<bool> {
    auto* replay = std::get_if<Replaying>(&scope);
    if (replay == nullptr) return std::nullopt;
    return next_entry(replay->log->modes, replay->modes_read);
  });
}

void fail_replay() {
  fail<TapeError>(
      "checkpoint: the function read other arrays or parameters when it ran again for the backward pass; pass what "
      "changes as an input, or capture it by value");
}

}  // namespace weft
