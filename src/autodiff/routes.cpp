#include "weft/autodiff/routes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <ostream>
#include <unordered_set>
#include <utility>

#include "autodiff/op_call.hpp"
#include "base/fork.hpp"
#include "base/per_thread.hpp"
#include "weft/kernels/devices.hpp"

namespace weft {
namespace {

thread_local int composed_scopes = 0;
thread_local const OpCall* innermost_call = nullptr;

std::vector<Profile*>& open_profiles() { return per_thread<std::vector<Profile*>>(); }

template <class Rows>
auto find_row(Rows& rows, std::string_view op, Route route) {
  return std::find_if(rows.begin(), rows.end(), [&](const OpCalls& row) { return row.op == op && row.route == route; });
}

}  // namespace

Composed::Composed() { ++composed_scopes; }
Composed::~Composed() { --composed_scopes; }
bool composed_is_forced() { return composed_scopes > 0; }

OpCall::OpCall(const char* op, Route route, Pass pass) : op_(op), route_(route), pass_(pass), caller_(innermost_call) {
  if (!open_profiles().empty()) start_ = std::chrono::steady_clock::now();
  innermost_call = this;  // last, since a thread's first look at its profiles allocates
}

OpCall::~OpCall() {
  innermost_call = caller_;
  if (start_) report();
}

const OpCall* OpCall::current() { return innermost_call; }

std::string OpCall::title() const { return op_ + std::string(pass_ == Pass::backward ? " backward" : ""); }

const char* lasting_name(const std::string& name) {
  static auto& names = *new std::unordered_set<std::string>;
  const std::lock_guard lock(fork_safe_mutex<OpCall>());
  return names.insert(name).first->c_str();
}

void OpCall::report() const noexcept {
  try {
    synchronize();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - *start_;
    for (Profile* profile : open_profiles()) {
      auto row = find_row(profile->rows_, title(), route_);
      if (row == profile->rows_.end()) row = profile->rows_.insert(row, {title(), route_});
      ++row->calls;
      row->seconds += elapsed.count();
    }
  } catch (const std::exception&) {
    // A GPU that has failed stays so, and the next op reports it.
  }
}

Profile::Profile() {
  synchronize();
  open_profiles().push_back(this);
}

Profile::~Profile() { std::erase(open_profiles(), this); }

std::vector<OpCalls> Profile::rows() const {
  std::vector<OpCalls> rows = rows_;
  std::stable_sort(rows.begin(), rows.end(), [](const OpCalls& a, const OpCalls& b) { return a.seconds > b.seconds; });
  return rows;
}

Index Profile::calls(const std::string& op, Route route) const {
  const auto row = find_row(rows_, op, route);
  return row == rows_.end() ? 0 : row->calls;
}

std::ostream& operator<<(std::ostream& out, const Profile& profile) {
  out << fmt::format("{:<26}{:<10}{:>10}{:>12}\n", "op", "route", "calls", "ms");
  for (const OpCalls& row : profile.rows()) {
    const char* route = row.route == Route::kernel ? "kernel" : row.route == Route::composed ? "composed" : "host";
    out << fmt::format("{:<26}{:<10}{:>10}{:>12.3f}\n", row.op, route, row.calls, 1000 * row.seconds);
  }
  return out;
}

}  // namespace weft
