#pragma once

#include <optional>

#include "weft/nn/module.hpp"

namespace weft::nn {

struct LinearOptions {
  bool bias = true;
};

/// x * weight^T + bias on the last axis. Parameters: weight (out, in), bias (out).
class Linear : public Module {
 public:
  Linear(Index in, Index out, const LinearOptions& options = {});
  /// With a weight of shape (out, in) that is tied to another layer's: Linear(embedding.parameter("weight")).
  explicit Linear(const Parameter& weight, const LinearOptions& options = {});
  GpuArray operator()(const GpuArray& x) const;

 private:
  Parameter weight_;
  std::optional<Parameter> bias_;
};

}  // namespace weft::nn
