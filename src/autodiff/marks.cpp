#include "autodiff/marks.hpp"

#include <algorithm>

namespace weft::detail {

std::shared_ptr<const Marks> collect_marks(std::vector<Mark> marks, std::uint64_t oldest) {
  std::sort(marks.begin(), marks.end());
  Marks kept;
  for (const Mark& mark : marks) {
    if (mark.time <= oldest) continue;
    const bool repeats =
        !kept.list.empty() && kept.list.back().source == mark.source && kept.list.back().thread == mark.thread;
    (repeats ? kept.list.back() : kept.list.emplace_back()) = mark;
  }
  return kept.list.empty() ? nullptr : std::make_shared<const Marks>(std::move(kept));
}

}  // namespace weft::detail
