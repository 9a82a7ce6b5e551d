// Looking up and combining the gradients that a tape gave.

#include "autodiff/gradient_table.hpp"
#include "autodiff/marks.hpp"
#include "autodiff/ops/alias.hpp"
#include "autodiff/precision.hpp"
#include "autodiff/recording.hpp"
#include "autodiff/state.hpp"
#include "base/fail.hpp"
#include "base/pluralize.hpp"
#include "weft/autodiff/ops/binary.hpp"
#include "weft/autodiff/ops/creation.hpp"

namespace weft {

using detail::Identity;

const Gradient& detail::TapeAccess::gradient(const Gradients& gradients, const Parameter& parameter) {
  return gradients.table().gradients.at(key_of(parameter));
}

GpuArray detail::TapeAccess::gradient(const Gradients& gradients, const GpuArray& watched) {
  return gradients.table().gradients.contains(raw::identity(watched)) ? gradients[watched] : GpuArray();
}

Gradients detail::TapeAccess::with_others(const Gradients& model, const std::vector<Gradient>& of_parameters) {
  auto table = std::make_shared<GradientTable>();
  table->parameters = model.parameters();
  for (std::size_t i = 0; i < of_parameters.size(); ++i)
    table->gradients.emplace(key_of(table->parameters[i]), of_parameters[i]);
  for (const Identity source : model.table().unseen) {
    if (!model.table().chosen || model.table().asked_for->contains(source)) table->unseen.insert(source);
  }
  return Gradients(std::move(table));
}

Gradients::Gradients(std::shared_ptr<const detail::GradientTable> table) : table_(std::move(table)) {}

Gradients::Gradients(const Parameters& parameters, const Arrays& gradients) {
  if (parameters.size() != gradients.size()) {
    fail<ValueError>("Gradients: it got {} but {}", pluralize(parameters.size(), "parameter"),
                     pluralize(gradients.size(), "array"));
  }
  auto table = std::make_shared<detail::GradientTable>();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const GpuArray& value = stored_value(parameters[i]);
    if (gradients[i].shape() != value.shape()) {
      fail<ShapeError>("Gradients: parameter {} has shape {}, but its gradient has shape {}", i, value.shape(),
                       gradients[i].shape());
    }
    // A half's gradient may stay wide, as one that a loss scaler has made too small for it.
    const DType dtype = gradients[i].dtype() == value.dtype() ? value.dtype() : upcast(value.dtype());
    const GpuArray gradient = gradients[i].to(value.device()).to(dtype);
    if (!table->gradients.emplace(detail::key_of(parameters[i]), Gradient{gradient}).second) {
      fail<ValueError>("Gradients: parameter {} is the same as an earlier one", i);
    }
  }
  table->parameters = parameters;
  table_ = std::move(table);
}

const detail::GradientTable& Gradients::table() const {
  if (table_ == nullptr) fail<TapeError>("gradients: these gradients were never assigned, or were moved from");
  return *table_;
}

GpuArray Gradients::operator[](const GpuArray& watched) const {
  const Identity key = raw::identity(watched);
  if (!table().asked_for->contains(key)) {
    fail<TapeError>("gradients: this array was not watched{}; use the array that Tape::watch returned",
                    table().chosen ? ", or not among the sources asked for" : "");
  }
  const auto found = table().gradients.find(key);
  return found == table().gradients.end() ? constant_in(watched, zeros_like(watched)) : found->second.dense();
}

GpuArray Gradients::operator[](const Parameter& parameter) const {
  const Identity key = detail::key_of(parameter);
  if (table().chosen && !table().asked_for->contains(key)) {
    fail<TapeError>("gradients: this parameter was not among the sources asked for");
  }
  return contains(parameter) ? table().gradients.at(key).dense() : zeros_like(stored_value(parameter));
}

bool Gradients::contains(const Parameter& parameter) const {
  const Identity key = detail::key_of(parameter);
  if (table().unseen.contains(key) && (!table().chosen || table().asked_for->contains(key))) detail::fail_marked(false);
  return table().gradients.contains(key);
}

Parameters Gradients::parameters() const { return table().parameters; }

Gradients& Gradients::operator+=(const Gradients& other) {
  const detail::GradientTable& more = other.table();
  if (table_ == nullptr) return *this = other;
  auto total = std::make_shared<detail::GradientTable>(*table_);
  for (const Parameter& parameter : more.parameters) {
    if (!table_->gradients.contains(detail::key_of(parameter))) total->parameters.push_back(parameter);
  }
  for (const auto& [key, gradient] : more.gradients) {
    if (const auto [entry, is_new] = total->gradients.emplace(key, gradient); !is_new)
      entry->second = entry->second + gradient;
  }
  auto keys = std::make_shared<detail::GradientTable::Keys>(*total->asked_for);
  keys->insert(more.asked_for->begin(), more.asked_for->end());
  total->asked_for = std::move(keys);
  total->unseen.insert(more.unseen.begin(), more.unseen.end());
  total->chosen = total->chosen && more.chosen;
  table_ = std::move(total);
  return *this;
}

Gradients& Gradients::operator*=(double factor) {
  auto scaled = std::make_shared<detail::GradientTable>(table());
  for (auto& entry : scaled->gradients) entry.second.values *= factor;
  table_ = std::move(scaled);
  return *this;
}

Gradients& Gradients::operator/=(double divisor) {
  if (divisor == 0) fail<ValueError>("gradients: the divisor must not be 0");
  return *this *= 1 / divisor;
}

}  // namespace weft
