// Scaled dot-product attention in float32, on tiles of the weights that never leave the chip.
#pragma once

#include "kernels/operand.hpp"
#include "kernels/philox.hpp"

namespace weft::kernels {

// Every Operand has the axes of `leading`, to which it may be broadcast, and then two more.
struct DotProductOperands {
  static constexpr int most_masks = 2;
  struct Mask {
    Operand values;   // (..., queries, keys), or null
    bool is_boolean;  // and hides the keys where it is set. Otherwise it is added to the scores
  };

  Index queries, keys, width, value_width;
  Operand query, key, value;
  Operand flags;  // (..., keys, 1), or null
  Mask masks[most_masks];
  double scale;
  bool causal;
  DropoutMask dropout;  // over the dense weights

  float* out;               // (..., queries, value_width)
  float* norms;             // (..., queries, 2), for the back end's own statistics of each softmax
  std::uint8_t* sees_flag;  // (..., queries), with `flags`: whether a key whose flag is 1 has any weight
};

// The inputs' gradients have all the leading axes, even where the inputs are broadcast.
struct DotProductInputGradients {
  Operand d_out;
  float *d_query, *d_key, *d_value;
};

class DotProductKernels {
 public:
  virtual ~DotProductKernels() = default;
  // Whether these sizes suit the kernels better than products of whole blocks.
  virtual bool takes(Index queries, Index keys, Index width, Index value_width) const = 0;
  // Writes `out`, `norms` and `sees_flag`. The backward pass reads the first two.
  virtual void forward(const Shape& leading, const DotProductOperands& operands) const = 0;
  virtual void backward(const Shape& leading, const DotProductOperands& operands,
                        const DotProductInputGradients& gradients) const = 0;
};

}  // namespace weft::kernels
