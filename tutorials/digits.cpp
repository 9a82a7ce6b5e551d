// Trains a small convolutional network to read handwritten digits of 8 by 8 pixels.
//
//   weft_digits [FOLDER [SEED]]
//
// The folder holds optdigits-train.csv and optdigits-test.csv (Alpaydin and Kaynak, 1998): in each row 64 pixels from 0
// to 16, then the digit. Without one, ten patterns are generated and blurred with noise.
#include <weft/weft.hpp>

#include <iostream>
#include <string>
#include <vector>

using namespace weft;

struct Digits {
  GpuArray images, labels;  // (count, 1, 8, 8) from 0 to 1, and (count)
};

static Digits read_digits(const std::string& path) {
  const Table table = read_csv(path);
  std::vector<std::string> pixels = table.names();
  if (pixels.size() != 65) throw FormatError(path + " must have 65 columns: 64 pixels, then the digit");
  const GpuArray labels = table.column(pixels.back(), DType::int64);
  pixels.pop_back();
  return {reshape(table.numbers(pixels), {-1, 1, 8, 8}) / 16, labels};
}

static Digits noisy_copies(const GpuArray& patterns, Index count) {
  const GpuArray labels = randint(0, 10, {count});
  return {clamp(gather(patterns, labels) + 0.4 * randn({count, 1, 8, 8}), 0, 1), labels};
}

int main(int argc, char** argv) try {
  seed(argc > 2 ? std::stoull(argv[2]) : 0);
  const std::string folder = argc > 1 ? argv[1] : "";
  const GpuArray patterns = rand({10, 1, 8, 8});
  const Digits train = argc > 1 ? read_digits(folder + "/optdigits-train.csv") : noisy_copies(patterns, 640);
  const Digits test = argc > 1 ? read_digits(folder + "/optdigits-test.csv") : noisy_copies(patterns, 300);

  const auto flatten_images = [](const GpuArray& x) { return flatten(x, 1); };
  nn::Chain model{nn::Conv2d(1, 16, 3, {.padding = 1}),
                  nn::BatchNorm(16),
                  relu,  //
                  nn::Conv2d(16, 32, 3, {.padding = 1}),
                  nn::BatchNorm(32),
                  relu,
                  nn::MaxPool2d(2),  //
                  flatten_images,
                  nn::Dropout(0.25),
                  nn::MLP({32 * 4 * 4, 64, 10})};
  std::cout << nn::summary(model);

  const int epochs = 8;
  nn::Adam adam(model.parameters(), {.lr = 0.003});
  ArrayLoader batches({train.images, train.labels}, {.batch_size = 64, .shuffle = true});
  Progress progress(epochs);
  for (int epoch = 0; epoch < epochs; ++epoch) {
    adam.set_lr_factor(nn::cosine_schedule(epoch, epochs));
    GpuArray total = zeros({});
    for (const Arrays& batch : batches) {
      Tape tape;
      const GpuArray loss = nn::cross_entropy(model(batch[0]), batch[1]);
      adam.step(tape.gradients(loss));
      total += loss;
    }
    progress.step({{"training loss", total / batches.size()}});
  }

  model.eval();
  std::cout << "test accuracy " << 100 * nn::accuracy(model(test.images), test.labels) << "% on "
            << device_name(default_device()) << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
