// Runs the tests on every rank, or else the job that is named, which must end in an error.
#include <gtest/gtest.h>
#include <mpi.h>

#include <chrono>
#include <future>
#include <iostream>
#include <map>
#include <thread>

#include "distributed/world.hpp"
#include "weft/autodiff/ops/creation.hpp"

namespace weft::test {
namespace {

using distributed::Communicator;
using distributed::run;

Communicator* current = nullptr;

void fail(Communicator& world) {
  world.barrier();
  if (world.rank() == 1) throw IoError("the disk is full");
  try {
    world.sum(ones({3}));
  } catch (const distributed::RankError& error) {
    std::cout << "rank 0 saw: " + std::string(error.what()) << std::endl;
  }
  world.barrier();
}

void fail_while_busy(Communicator& world) {
  if (world.rank() == 1) throw IoError("the disk is full");
  std::this_thread::sleep_for(std::chrono::minutes(5));
}

void finish_early(Communicator& world) {
  if (world.rank() == 0) world.sum(ones({3}));
}

int run_tests() {
  int status = 0;
  run([&](Communicator& world) {
    current = &world;
    status = RUN_ALL_TESTS();
    const std::string name = "rank " + std::to_string(world.rank()) + " of " + std::to_string(world.size());
    std::cout << name + (status == 0 ? " passed" : " failed") << std::endl;
  });
  return status;
}

// Only rank 1 tries again, so the new job would wait for ever.
void retry() {
  try {
    run(fail_while_busy);
  } catch (const IoError&) {
    run(fail_while_busy);
  }
}

// The program starts MPI for its main thread alone.
void call_from_another_thread() {
  MPI_Init(nullptr, nullptr);
  run([](Communicator& world) {
    std::cout << "the main thread counts " + std::to_string(world.sum(ones({})).item<int>()) << std::endl;
    std::async(std::launch::async, [&] { world.barrier(); }).get();
  });
}

void run_job(const std::string& name) {
  if (name == "retry") return retry();
  if (name == "other-thread") return call_from_another_thread();
  const std::map<std::string, void (*)(Communicator&)> jobs{{"fail", fail},
                                                            {"fail-while-busy", fail_while_busy},
                                                            {"finish-early", finish_early},
                                                            {"run-twice", [](Communicator&) {}}};
  if (name == "run-twice") run(jobs.at(name));
  run(jobs.at(name));
}

}  // namespace

Communicator& world() { return *current; }

}  // namespace weft::test

int main(int argc, char** argv) try {
  testing::InitGoogleTest(&argc, argv);
  if (argc == 1) return weft::test::run_tests();
  weft::test::run_job(argv[1]);
} catch (const std::exception& error) {
  std::cerr << "error: " + std::string(error.what()) + '\n';
  return 1;
}
