// What the library does in a notebook, with a stand-in for the kernel. tests/notebooks uses the real one.
#include "weft/notebook.hpp"

#include <chrono>
#include <deque>
#include <thread>

#include "display/markup.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

class Kernel {
 public:
  struct Shown {
    Svg picture;
    std::string id;
    bool replaces;
  };

  Kernel() {
    shown.clear();
    detail::attach_notebook({[] { return std::to_string(cell); },
                             [](const Svg& picture, const std::string& id, bool replaces) {
                               shown.push_back({picture, id, replaces});
                             }});
  }
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel() { detail::attach_notebook({}); }

  static inline int cell = 0;
  static inline std::vector<Shown> shown;
};

CPU_TEST(Progress, RedrawsOnePictureWhileTheLoopRuns) {
  const Kernel kernel;
  Progress progress(3);
  progress.step({{"loss", 3}});
  EXPECT_EQ(Kernel::shown.at(0).picture.text, "1/3  loss 3");
  std::this_thread::sleep_for(std::chrono::milliseconds(210));
  progress.step({{"loss", array({2.5})}, {hostile, 7}});
  EXPECT_TRUE(mentions(Kernel::shown.at(1).picture.markup, {"2/3", "loss 2.5", hostile_escaped + " 7"}));
  progress.step({{"loss", 1}});
  progress.finish();

  ASSERT_EQ(Kernel::shown.size(), 3);
  for (std::size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(Kernel::shown[i].id, Kernel::shown[0].id);
    EXPECT_EQ(Kernel::shown[i].replaces, i > 0);
  }
  EXPECT_EQ(progress.curves().at(0).y, (Values{3, 2.5, 1}));
  EXPECT_EQ(progress.curves().at(1).x, Values{2});
}

CPU_TEST(Progress, DoesNotFloodAndFollowsTheCell) {
  const Kernel kernel;
  Progress progress(10'000), other(1);
  for (int step = 0; step < 5000; ++step) progress.step();
  progress.finish();
  EXPECT_LT(Kernel::shown.size(), 100);
  EXPECT_EQ(Kernel::shown.back().picture.text, "5000/10000");
  other.step();
  EXPECT_NE(Kernel::shown.back().id, Kernel::shown.front().id);

  ++Kernel::cell;
  Kernel::shown.clear();
  progress.step();
  progress.finish();
  EXPECT_FALSE(Kernel::shown.at(0).replaces);
}

CPU_TEST(Progress, WritesTenthsIntoAFile) {
  testing::internal::CaptureStderr();
  Progress progress(100);
  for (int step = 1; step <= 25; ++step) progress.step({{"loss\33", step / 8.0}});
  progress.finish();
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            "[###...........................] 10/100  loss� 1.25\n"
            "[######........................] 20/100  loss� 2.5\n"
            "[#######.......................] 25/100  loss� 3.125\n");
  EXPECT_ERROR(ValueError, Progress(-1), "Progress", "-1");
  EXPECT_ERROR(ShapeError, progress.step({{"loss", ones({2})}}), "'loss'", "(2)");
}

Gradients gradients_of(const Parameter& weight) {
  Tape tape;
  return tape.gradients(sum(weight.value()));
}

CPU_TEST(Cells, ACellThatFailsOrRunsAgainEndsItsOwnTapes) {
  const Parameter weight(ones({1}));
  nn::SGD sgd({weight}, {.lr = 0.25});
  std::deque<Tape> declared;
  const auto run = [&](const std::string& code, bool goes_well) {
    detail::run_cell(code, [&] {
      declared.emplace_back();
      return goes_well;
    });
  };
  run("Tape first;", true);
  run("Tape failing;", false);
  EXPECT_EQ(recording_tapes(), 1);
  run("// edited\nweft::Tape first({.persistent = true});", true);
  EXPECT_EQ(recording_tapes(), 1);
  EXPECT_ERROR(TapeError, sgd.step(gradients_of(weight)), "still recording", "stop_all_tapes");
  const GpuArray loss = sum(weight.value());
  EXPECT_ERROR(TapeError, declared.front().gradients(loss), "stopped");
  sgd.step(declared.back().gradients(loss));
  EXPECT_TRUE(holds(weight.value(), {1}, {0.75}));
}

}  // namespace
}  // namespace weft::test
