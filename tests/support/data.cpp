#include "support/data.hpp"

#include <filesystem>

namespace weft::test {

std::string programs_folder() { return std::filesystem::read_symlink("/proc/self/exe").parent_path(); }

std::string source_path(const std::string& relative) {
  return (std::filesystem::path(programs_folder()) / WEFT_SOURCE_FROM_PROGRAMS / relative).lexically_normal();
}

}  // namespace weft::test
