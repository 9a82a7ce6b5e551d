#pragma once

#include "weft/distributed/communicator.hpp"

namespace weft::test {

// The job in which every rank runs the tests. They must not leave early, or the ranks would fall out of step.
distributed::Communicator& world();

}  // namespace weft::test
