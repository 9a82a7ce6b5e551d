// The installed weft::distributed is found, links and loads.
#include <weft/distributed/data_parallel.hpp>
#include <weft/nn/linear.hpp>

#include <iostream>

using namespace weft;

int main() {
  distributed::run([](distributed::Communicator& world) {
    nn::Linear model(2, 2);
    distributed::broadcast_state(world, model);
    std::cout << "rank " << world.rank() << " of " << world.size() << ": ok\n";
  });
}
