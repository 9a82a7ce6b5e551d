// Tape::gradients and Tape::pullback: their checks, and the choice of what the backward walk covers.
#include "autodiff/gradient_table.hpp"
#include "autodiff/marks.hpp"
#include "autodiff/ops/alias.hpp"
#include "autodiff/recording.hpp"
#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "weft/autodiff/ops/creation.hpp"

namespace weft {
namespace {

using detail::Identity;

// A constant may stand among the outputs of a pullback, but not alone, and not for something computed too late.
void check_tracked(const detail::Recording& tape, const Arrays& outputs) {
  bool any_tracked = outputs.empty();
  for (const GpuArray& output : outputs) {
    const bool tracked = tape.slot_of(output) != detail::untracked;
    if (!tracked && raw::identity(output) > tape.first_unseen) {
      fail<TapeError>(
          "gradients: the result was computed after this tape stopped recording, at its first differentiation; for "
          "a derivative of gradients, put one tape around another");
    }
    any_tracked |= tracked;
  }
  if (!any_tracked) {
    fail<TapeError>(
        "gradients: this tape does not track the result; compute it on this thread after the Tape starts, outside "
        "NoTape, from a parameter that is not frozen or from an array that watch returned");
  }
}

void check_cotangents(const Arrays& outputs, const Arrays& cotangents) {
  if (outputs.size() != cotangents.size()) {
    fail<ValueError>("pullback: it got {} but {}", pluralize(outputs.size(), "output"),
                     pluralize(cotangents.size(), "cotangent"));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].shape() != cotangents[i].shape()) {
      fail<ShapeError>("pullback: output {} has shape {}, but its cotangent has shape {}", i, outputs[i].shape(),
                       cotangents[i].shape());
    }
    raw::check_same_device("pullback", outputs[i], cotangents[i]);
  }
}

GpuArray unit_cotangent(const GpuArray& scalar) {
  if (scalar.size() != 1) {
    fail<ShapeError>("gradients: the result must have one element, but has shape {}; reduce it, or use pullback",
                     scalar.shape());
  }
  if (!is_floating(scalar.dtype())) {
    fail<DTypeError>("gradients: the result must be floating-point, not {}", scalar.dtype());
  }
  return ones_like(scalar);
}

Identity checked_key(const detail::Recording& tape, const Source& source) {
  if (const auto* parameter = std::get_if<Parameter>(&source.value)) return detail::key_of(*parameter);
  const Identity key = raw::identity(std::get<GpuArray>(source.value));
  if (!tape.source_numbers.contains(key)) {
    fail<TapeError>("gradients: a source was not watched by this tape; use the array that Tape::watch returned");
  }
  return key;
}

using Keys = detail::GradientTable::Keys;

// The keys of the chosen sources, or else of all the tape's.
std::shared_ptr<const Keys> keys_of(const detail::Recording& tape, const Sources* only) {
  if (only == nullptr && tape.source_keys) return tape.source_keys;
  auto keys = std::make_shared<Keys>();
  if (only != nullptr) {
    for (const Source& source : only->list) keys->insert(checked_key(tape, source));
  } else {
    for (const detail::TapeSource& source : tape.sources) keys->insert(source.key);
  }
  return keys;
}

std::vector<const detail::TapeSource*> sources_in(const detail::Subtape& subtape, const detail::Recording& tape,
                                                  const Keys& keys) {
  std::vector<const detail::TapeSource*> sources;
  for (const auto& slots : subtape.new_slots) {
    const auto source = std::ranges::lower_bound(tape.sources, slots.first, {}, &detail::TapeSource::slot);
    if (source != tape.sources.end() && source->slot == slots.first && keys.contains(source->key))
      sources.push_back(&*source);
  }
  std::ranges::sort(sources);
  return sources;
}

}  // namespace

Gradients Tape::gradients(const GpuArray& scalar) { return differentiate({scalar}, {unit_cotangent(scalar)}, nullptr); }

Gradients Tape::gradients(const GpuArray& scalar, const Sources& only) {
  return differentiate({scalar}, {unit_cotangent(scalar)}, &only);
}

Gradients Tape::pullback(const Arrays& outputs, const Arrays& cotangents) {
  return differentiate(outputs, cotangents, nullptr);
}

Gradients Tape::pullback(const Arrays& outputs, const Arrays& cotangents, const Sources& only) {
  return differentiate(outputs, cotangents, &only);
}

Gradients Tape::differentiate(const Arrays& outputs, const Arrays& cotangents, const Sources* only) {
  detail::Recording& tape = *recording_;
  if (tape.nodes == nullptr) {
    fail<TapeError>(
        "gradients: this tape was already differentiated or stopped; start a new Tape, or make it with "
        "{{.persistent = true}} to differentiate it more than once");
  }
  check_cotangents(outputs, cotangents);
  for (const GpuArray& output : outputs) tape.check_not_in_later_vmap("gradients", output);
  auto table = std::make_shared<detail::GradientTable>();
  table->unseen = detail::check_marks(tape, outputs);
  if (tape.kind == detail::TapeKind::user) check_tracked(tape, outputs);
  table->chosen = only != nullptr;
  table->asked_for = keys_of(tape, only);
  std::vector<detail::Slot> seeded(outputs.size());
  std::ranges::transform(outputs, seeded.begin(), [&](const GpuArray& output) { return tape.slot_of(output); });

  if (tape.stop()) {
    tape.first_unseen = raw::fresh_identity();
    if (tape.persistent) tape.source_keys = only == nullptr ? table->asked_for : keys_of(tape, nullptr);
  }
  // A pass that frees as it goes must be the only one, even if it fails.
  auto nodes = tape.persistent ? tape.nodes : std::move(tape.nodes);
  Arrays seeds;
  for (std::size_t i = 0; i < outputs.size(); ++i) seeds.push_back(cotangents[i].to(outputs[i].dtype()));
  std::vector<const detail::TapeSource*> sources;
  for (const Source& source : only != nullptr ? std::span(only->list) : std::span<const Source>()) {
    if (const auto number = tape.source_numbers.find(checked_key(tape, source)); number != tape.source_numbers.end())
      sources.push_back(&tape.sources[number->second]);
  }
  std::ranges::sort(sources);
  auto subtape =
      tape.persistent ? detail::subtape_for(*nodes, seeded, sources.empty() ? 0 : sources.front()->slot) : std::nullopt;
  if (subtape) {
    sources = sources_in(*subtape, tape, *table->asked_for);
  } else if (only == nullptr) {
    for (const detail::TapeSource& source : tape.sources) sources.push_back(&source);
  }
  sources.erase(std::unique(sources.begin(), sources.end()), sources.end());
  std::vector<detail::Slot> wanted(sources.size());
  std::ranges::transform(sources, wanted.begin(), &detail::TapeSource::slot);
  for (std::vector<detail::Slot>* slots : {&seeded, &wanted}) {
    for (detail::Slot& slot : *slots) slot = subtape ? subtape->new_slots.at(slot) : slot;
  }
  auto found = detail::walk_backward(subtape ? subtape->nodes : *nodes, seeded, seeds, wanted, !tape.persistent);
  if (!tape.persistent) {
    tape.nodes = std::move(nodes);
    tape.release();
  }

  for (std::size_t i = 0; i < sources.size(); ++i) {
    std::optional<Gradient>& gradient = found[i];
    if (!gradient) continue;
    // The gradient of a linear function is constant, but an outer tape may still differentiate it.
    gradient->values = constant_in(outputs.front(), std::move(gradient->values));
    table->gradients.emplace(sources[i]->key, std::move(*gradient));
    if (sources[i]->parameter) table->parameters.push_back(*sources[i]->parameter);
  }
  return Gradients(std::move(table));
}

Source::Source(const GpuArray& watched) : value(watched) {}
Source::Source(const Parameter& parameter) : value(parameter) {}
Sources::Sources(std::initializer_list<Source> sources) : list(sources) {}
Sources::Sources(const Arrays& watched) : list(watched.begin(), watched.end()) {}
Sources::Sources(const Parameters& parameters) : list(parameters.begin(), parameters.end()) {}

}  // namespace weft
