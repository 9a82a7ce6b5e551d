// The gradient checks of every op and layer, by name. Each runs on the default device, up to the order that it is
// given.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "weft/core.hpp"

namespace weft::test {

using GradcheckSubjects = std::map<std::string, std::vector<std::function<GradcheckReport(int order)>>>;
GradcheckSubjects& gradcheck_subjects();

// For the names that hold `filter`. Returns the exit status.
int print_gradcheck_table(const std::string& filter);

}  // namespace weft::test
