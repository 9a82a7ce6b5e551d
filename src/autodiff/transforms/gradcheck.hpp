#pragma once

#include <string>
#include <vector>

#include "weft/autodiff/gradcheck.hpp"

namespace weft {

// A function's inputs, and what a report calls each.
struct NamedInputs {
  Arrays arrays;
  std::vector<std::string> names;
};

NamedInputs number_inputs(const Arrays& arrays);
GradcheckReport gradcheck_named(const Function& function, NamedInputs inputs, const GradcheckOptions& options);

}  // namespace weft
