#include "support/devices.hpp"

#include <utility>
#include <vector>

#include "emulator/counters.hpp"
#include "weft/autodiff/ops/random.hpp"
#include "weft/autodiff/tape.hpp"
#include "weft/base/error.hpp"

namespace weft::test {
namespace {

class OnDevice : public testing::Test {
 public:
  OnDevice(Device device, std::function<void()> body) : device_(device), body_(std::move(body)) {}

 private:
  void SetUp() override {
    set_default_device(device_);
    seed(1);
  }
  void TestBody() override { body_(); }
  void TearDown() override {
    EXPECT_EQ(recording_tapes(), 0) << "a tape outlived the test";
    stop_all_tapes();
    set_default_device(Device::cpu());
    try {
      synchronize(device_);
    } catch (const DeviceError& error) {
      ADD_FAILURE() << error.what();
      if (emulator::is_loaded()) emulator::recover();
    }
  }

  Device device_;
  std::function<void()> body_;
};

std::vector<DeviceTest>& added_tests() {
  static std::vector<DeviceTest> tests;
  return tests;
}

void register_on(Device device, const DeviceTest& test) {
  const std::string name = test.name + (device.is_gpu() ? "/gpu" : "/cpu");
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): GoogleTest owns the factory.
  testing::RegisterTest(test.suite.c_str(), name.c_str(), nullptr, nullptr, test.file, test.line,
                        [device, body = test.body] { return new OnDevice(device, body); });
}

// A GPU that is present but unusable becomes one failing test, and the CPU's tests still run.
bool has_usable_gpu() {
  try {
    return gpu_count() > 0;
  } catch (const DeviceError&) {
    register_on(Device::gpu(), {"Gpu", "IsUsable", On::gpu, __FILE__, __LINE__, [] { gpu_count(); }});
    return false;
  }
}

}  // namespace

bool add_test(DeviceTest test) {
  added_tests().push_back(std::move(test));
  return true;
}

bool add_test(const char* suite, const char* name, On devices, const char* file, int line, void (*body)()) noexcept {
  return add_test({suite, name, devices, file, line, body});
}

void register_device_tests() {
  const bool has_gpu = has_usable_gpu();
  for (const DeviceTest& test : added_tests()) {
    if (test.devices != On::gpu) register_on(Device::cpu(), test);
    if (test.devices != On::cpu && has_gpu) register_on(Device::gpu(), test);
  }
}

}  // namespace weft::test
