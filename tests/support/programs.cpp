#include "support/programs.hpp"

#include <array>
#include <cstdio>
#include <stdexcept>

#include "support/data.hpp"

namespace weft::test {

double ProgramRun::number_after(const std::string& label) const {
  const std::size_t place = output.rfind(label);
  if (status != 0 || place == std::string::npos) {
    throw std::runtime_error("expected success and '" + label + "', but got status " + std::to_string(status) +
                             " and:\n" + output);
  }
  return std::stod(output.substr(place + label.size()));
}

ProgramRun run_program(const std::string& name, const std::vector<std::string>& arguments,
                       const std::string& environment) {
  std::string command = environment + " '" + programs_folder() + "/weft_" + name + "'";
  for (const std::string& argument : arguments) command += " '" + argument + "'";
  FILE* pipe = popen((command + " 2>&1").c_str(), "r");
  if (pipe == nullptr) throw std::runtime_error("cannot run " + command);
  std::string output;
  for (std::array<char, 256> line; std::fgets(line.data(), line.size(), pipe) != nullptr;) output += line.data();
  return {pclose(pipe), output};
}

}  // namespace weft::test
