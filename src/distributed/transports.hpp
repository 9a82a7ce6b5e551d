#pragma once

#include <memory>

#include "weft/distributed/communicator.hpp"

namespace weft::distributed {

class Transport : public Communicator {
 public:
  // Only once every rank has finished. It may wait for them, which the destructor never does.
  virtual void close() = 0;

 protected:
  using Communicator::Communicator;
};

// To the other ranks over MPI, or to none if no launcher started this process.
std::unique_ptr<Transport> connect();

}  // namespace weft::distributed
