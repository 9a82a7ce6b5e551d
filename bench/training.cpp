// Training steps of plain networks, transformers and embeddings.
#include <memory>

#include "workload.hpp"

namespace weft::bench {
namespace {

Step mlp_step() {
  const auto model =
      std::make_shared<nn::Chain>(nn::Linear(784, 512), relu, nn::Linear(512, 512), relu, nn::Linear(512, 10));
  return
      [model, adam = nn::Adam(model->parameters()), x = randn({256, 784}), labels = randint(0, 10, {256})]() mutable {
        Tape tape;
        adam.step(tape.gradients(nn::cross_entropy((*model)(x), labels)));
      };
}

// The gradient of each sample's loss in every parameter.
Step per_sample() {
  const auto model = std::make_shared<nn::Chain>(nn::Linear(784, 128), relu, nn::Linear(128, 10));
  const MultiFunction of_sample = [model](const Arrays& sample) {
    Tape tape;
    const Gradients gradients = tape.gradients(nn::cross_entropy((*model)(sample[0]), sample[1]));
    Arrays all;
    for (const Parameter& parameter : model->parameters()) all.push_back(gradients[parameter]);
    return all;
  };
  return [of_sample, samples = Arrays{randn({256, 784}), randint(0, 10, {256})}] { vmap(of_sample, samples); };
}

// PyTorch's TransformerEncoderLayer.
struct EncoderBlock {
  nn::MultiheadAttention attention{384, 12, {.batch_first = true}};
  nn::Linear up{384, 1536}, down{1536, 384};
  nn::LayerNorm first{384}, second{384};

  GpuArray operator()(const GpuArray& x) const {
    const GpuArray h = first(x + attention(x));
    return second(h + down(gelu(up(h))));
  }
};

Step encoder_block() {
  const Shape shape{16, 128, 384};
  return forward_and_backward({randn(shape)}, shape,
                              [block = std::make_shared<EncoderBlock>()](const Arrays& in) { return (*block)(in[0]); });
}

Step long_attention() {
  const Shape shape{1, 4, 4096, 64};
  return forward_and_backward({randn(shape), randn(shape), randn(shape)}, shape, [](const Arrays& in) {
    return nn::scaled_dot_product_attention(in[0], in[1], in[2], {.causal = true});
  });
}

Step embedding_step() {
  const auto table = std::make_shared<nn::Embedding>(1'000'000, 64, nn::EmbeddingOptions{.sparse = true});
  return [table, adam = nn::Adam(table->parameters())]() mutable {
    Tape tape;
    adam.step(tape.gradients(sum(square((*table)(randint(0, 1'000'000, {1024}))))));
  };
}

[[maybe_unused]] const bool training_added =
    add_workload("mlp_step", mlp_step) && add_workload("per_sample", per_sample) &&
    add_workload("encoder_block", encoder_block) && add_workload("long_attention", long_attention) &&
    add_workload("embedding_step", embedding_step);

}  // namespace
}  // namespace weft::bench
