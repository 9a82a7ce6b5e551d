// Losses and metrics, against tests/fixtures/training.py.
#include "weft/nn/training/losses.hpp"

#include <cmath>

#include "emulator/counters.hpp"
#include "support/peers.hpp"
#include "support/test.hpp"
#include "weft/nn/training/metrics.hpp"

namespace weft::test {
namespace {

using nn::Average;
using nn::Reduction;

// Checks a case under each reduction.
void check_loss(const Fields& peers, const std::string& name,
                const std::function<GpuArray(const Fields&, Reduction)>& loss) {
  const std::pair<const char*, Reduction> reductions[] = {
      {".mean", Reduction::mean}, {".sum", Reduction::sum}, {".none", Reduction::none}};
  for (const auto& reduction : reductions) {
    SCOPED_TRACE(name + reduction.first);
    nn::Module no_weights;
    check_against_peer(under(name + reduction.first, peers), no_weights,
                       [&](const Fields& in) { return loss(in, reduction.second); });
  }
}

std::optional<GpuArray> if_present(const Fields& inputs, const std::string& name) {
  return inputs.contains(name) ? std::optional(inputs.at(name)) : std::nullopt;
}

DEVICE_TEST(Losses, OfClassesMatchPyTorch) {
  struct Case {
    const char* name;
    std::optional<Index> ignored = {};
    double smoothing = 0;
    decltype(&nn::nll_loss) loss = nn::cross_entropy;
  };
  const Case cases[] = {{"cross_entropy"},
                        {"weighted"},
                        {"padded", -100},
                        {"ignored_class", 2},
                        {"smoothed", {}, 0.2},
                        {"everything", -100, 0.2},
                        {"all_ignored", 1},
                        {"all_ignored_smoothed", -100, 0.2},
                        {"masked"},
                        {"masked_label"},
                        {"masked_smoothed", -100, 0.2},
                        {"nll", {}, 0, nn::nll_loss},
                        {"nll_weighted", -100, 0, nn::nll_loss}};
  const Fields peers = fixture("training");
  for (const Case& tried : cases) {
    check_loss(peers, tried.name, [&](const Fields& in, Reduction reduction) {
      return tried.loss(in.at("scores"), in.at("labels"),
                        {if_present(in, "weight"), tried.ignored, tried.smoothing, reduction});
    });
  }
}

DEVICE_TEST(Losses, OfPairsMatchPyTorch) {
  const Fields peers = fixture("training");
  for (const char* name : {"binary", "binary_weighted"}) {
    check_loss(peers, name, [](const Fields& in, Reduction reduction) {
      return nn::binary_cross_entropy_with_logits(in.at("prediction"), in.at("target"),
                                                  {if_present(in, "weight"), if_present(in, "pos_weight"), reduction});
    });
  }
  check_loss(peers, "mse", [](const Fields& in, Reduction reduction) {
    return nn::mse_loss(in.at("prediction"), in.at("target"), {reduction});
  });
  check_loss(peers, "l1", [](const Fields& in, Reduction reduction) {
    return nn::l1_loss(in.at("prediction"), in.at("target"), {reduction});
  });
  check_loss(peers, "huber", [](const Fields& in, Reduction reduction) {
    return nn::huber_loss(in.at("prediction"), in.at("target"), {0.75, reduction});
  });
}

DEVICE_TEST(Losses, TakeOneSampleWithoutABatchAxis) {
  EXPECT_TRUE(holds(nn::cross_entropy(zeros({4}), full({}, 3, DType::int32)), {}, {std::log(4.0)}, 1e-6));
}

DEVICE_TEST(Losses, KeepTheDigitsOfAConfidentAnswer) {
  const GpuArray loss = nn::binary_cross_entropy_with_logits(array({30.0F, -30.0F}), array({true, false}));
  EXPECT_NEAR(loss.item<double>() / std::exp(-30.0), 1, 1e-5);
}

DEVICE_TEST(Losses, PassOverPaddingWhoseLogitsAreAllMasked) {
  Tape tape;
  const GpuArray logits = tape.watch(array({0.0, 0.0, -inf, -inf}, {2, 2}));
  const GpuArray loss = nn::cross_entropy(logits, array({1, -1}), {.ignore_index = -1, .label_smoothing = 0.5});
  EXPECT_TRUE(holds(loss, {}, {std::log(2.0)}, 1e-12));
  EXPECT_TRUE(holds(tape.gradients(loss)[logits], {2, 2}, {0.25, -0.25, 0, 0}, 1e-12));
}

DEVICE_TEST(Losses, FindABadLabelBesideAnIgnoredOne) {
  const GpuArray logits = ones({3, 4}), marked = array({0, 255, 3});
  for (const int bad : {-101, -99, -1, 4}) {
    const GpuArray labels = array({-100, bad, 0});
    for (const GpuArray& given : {labels, labels + 0, vcat({array({-100}), array({bad, 0})})}) {
      EXPECT_ERROR(IndexError, nn::cross_entropy(logits, given, {.ignore_index = -100}), std::to_string(bad),
                   "position 1");
    }
  }
  nn::cross_entropy(logits, marked, {.ignore_index = 255});
  EXPECT_ERROR(IndexError, nn::cross_entropy(logits, marked, {.ignore_index = 254}), "255");
  EXPECT_ERROR(IndexError, nn::cross_entropy(ones({3, 3}), marked, {.ignore_index = 255}), "label 3");
  EXPECT_ERROR(IndexError, gather(logits, marked), "255");
}

GPU_TEST(Losses, DoNotWaitForTheDevice) {
  if (!emulator::is_loaded()) GTEST_SKIP() << "only the emulator counts waits";
  const GpuArray logits = ones({2, 4}), weight = ones({4}), marked = array({255, 3});
  const auto waits = [&](const GpuArray& labels, Index ignored) {
    const auto step = [&] {
      Tape tape;
      tape.gradients(nn::cross_entropy(tape.watch(logits), labels, {weight, ignored, 0.1}));
    };
    return emulator::count(step).synchronizations;
  };
  for (const int ignored : {-100, -1, 0, 4}) {
    EXPECT_EQ(waits(gather(array({0, ignored, 3}), array({1, 2})), ignored), 0) << ignored;
  }
  waits(marked, 255);
  EXPECT_EQ(waits(marked, 255), 0);
}

DEVICE_TEST(Metrics, MatchScikitLearn) {
  const Fields peer = under("metrics", fixture("training"));
  const auto expect = [&](double value, const char* name) {
    EXPECT_NEAR(value, peer.at(name).item<double>(), 1e-14) << name;
  };
  const GpuArray logits = peer.at("logits"), labels = peer.at("labels"), odds = peer.at("odds"), tags = peer.at("tags");
  expect(nn::accuracy(logits, labels), "accuracy");
  expect(nn::accuracy(argmax(logits, 1), labels.to(Device::cpu())), "accuracy");
  expect(nn::accuracy(reshape(logits, {6, 10, 6}), reshape(labels, {6, 10})), "accuracy");
  expect(nn::f1_score(logits, labels, Average::macro), "macro");
  expect(nn::f1_score(logits, labels, Average::micro), "micro");
  expect(nn::f1_score(select(odds, 1, 0) > 0, select(tags, 1, 0).to(DType::float32)), "binary");
  expect(nn::f1_score(odds > 0, tags, Average::macro), "tags_macro");
  expect(nn::f1_score(odds > 0, tags, Average::micro), "tags_micro");
  expect(nn::roc_auc(select(odds, 1, 0), select(tags, 1, 0)), "auc");
}

DEVICE_TEST(Metrics, HaveValuesAtTheCorners) {
  const GpuArray none = zeros({0}, DType::int64), negatives = array({0, 0});
  EXPECT_TRUE(std::isnan(nn::accuracy(zeros({0, 3}), none)));
  EXPECT_EQ(nn::f1_score(none, none, Average::macro), 0);
  EXPECT_EQ(nn::f1_score(negatives, negatives), 0);
  EXPECT_EQ(nn::roc_auc(ones({3}), array({0, 1, 1})), 0.5);
  EXPECT_EQ(nn::roc_auc(array({-inf, inf, inf}), array({0, 0, 1})), 0.75);
}

DEVICE_TEST(Metrics, RefuseWhatTheyWouldMiscount) {
  const GpuArray labels = array({0, 1});
  EXPECT_ERROR(DTypeError, nn::accuracy(ones({2}), labels), "accuracy", "float32", "logits > 0");
  EXPECT_ERROR(ShapeError, nn::accuracy(ones({2, 1}), labels), "accuracy", "(2, 1)");
  EXPECT_ERROR(ShapeError, nn::accuracy(ones({3, 2}), labels), "accuracy", "(3, 2)");
  EXPECT_ERROR(ShapeError, nn::accuracy(ones({}), labels), "accuracy", "()");
  EXPECT_ERROR(IndexError, nn::accuracy(ones({2, 2}), array({0, 2})), "accuracy", "label 2", "2 classes");
  EXPECT_ERROR(IndexError, nn::accuracy(labels, array({0, -100})), "accuracy", "-100");
  EXPECT_ERROR(ValueError, nn::accuracy(labels, array({0.5, not_a_number})), "accuracy", "0.5");
  EXPECT_ERROR(ValueError, nn::f1_score(ones({2, 3}), labels), "f1_score", "Average::macro");
  EXPECT_ERROR(IndexError, nn::f1_score(array({0, 2}), labels), "f1_score", "prediction 2");
  EXPECT_ERROR(ValueError, nn::roc_auc(ones({2}), array({1, 1})), "roc_auc", "both classes");
  EXPECT_ERROR(ValueError, nn::roc_auc(array({0.0, not_a_number}), labels), "roc_auc", "NaN");
  EXPECT_ERROR(ShapeError, nn::roc_auc(ones({2, 2}), labels), "roc_auc", "(2, 2)");
}

}  // namespace
}  // namespace weft::test
