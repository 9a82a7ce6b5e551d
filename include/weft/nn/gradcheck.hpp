#pragma once

#include "weft/autodiff/gradcheck.hpp"
#include "weft/nn/module.hpp"

#pragma GCC visibility push(default)
namespace weft {

/// Checks `function` in the module's parameters as well as in `at`, which may be empty. A failure names the parameter.
/// The module must be float64, and is not changed.
GradcheckReport gradcheck(const nn::Module& module, const Function& function, const Arrays& at,
                          const GradcheckOptions& options = {});

}  // namespace weft
#pragma GCC visibility pop
