#include "weft/nn/gradcheck.hpp"

#include "autodiff/state.hpp"
#include "autodiff/transforms/gradcheck.hpp"
#include "base/fail.hpp"

namespace weft {

GradcheckReport gradcheck(const nn::Module& module, const Function& function, const Arrays& at,
                          const GradcheckOptions& options) {
  if (!function) fail<ValueError>("gradcheck: the function is empty");
  const auto parameters = module.named_parameters();
  NamedInputs inputs = number_inputs(at);
  for (const auto& [name, parameter] : parameters) {
    inputs.arrays.push_back(stored_value(parameter));
    inputs.names.push_back("parameter '" + name + "'");
  }
  const auto with_parameters = [&](const Arrays& all) {
    Fields values;
    for (std::size_t i = 0; i < parameters.size(); ++i) values[parameters[i].first] = all[at.size() + i];
    const nn::Substitute scope(module, values);
    return function({all.begin(), all.begin() + std::ssize(at)});
  };
  return gradcheck_named(with_parameters, inputs, options);
}

}  // namespace weft
