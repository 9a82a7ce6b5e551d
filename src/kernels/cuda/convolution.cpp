#include "kernels/convolution.hpp"

#include <algorithm>
#include <limits>

#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/cudnn.hpp"
#include "kernels/cuda/windows.hpp"

namespace weft::kernels::cuda {
namespace {

constexpr std::array all_tensors{Tensor::input, Tensor::weight, Tensor::output};

// cuDNN counts in ints.
bool fits_cudnn(const Convolution& convolution) {
  constexpr Index most = std::numeric_limits<int>::max();
  const auto fits = [&](const Slide& slide) { return slide.input + 2 * slide.padding <= most; };
  return fits(convolution.window.rows) && fits(convolution.window.columns) &&
         std::all_of(all_tensors.begin(), all_tensors.end(),
                     [&](Tensor tensor) { return size_of(convolution.shape_of(tensor)) <= most; });
}

// A convolution in cuDNN's terms. The algorithms are fixed: these repeat bit for bit, which a timed choice would not.
class Plan {
 public:
  Plan(DType dtype, const Convolution& convolution)
      : input_(dtype, convolution.shape_of(Tensor::input)), output_(dtype, convolution.shape_of(Tensor::output)) {
    const Slide &rows = convolution.window.rows, &columns = convolution.window.columns;
    const Shape weight = convolution.shape_of(Tensor::weight);
    const auto narrow = [](Index value) { return static_cast<int>(value); };
    check(cudnnSetFilter4dDescriptor(weight_, cudnn_type(dtype), CUDNN_TENSOR_NCHW, narrow(weight[0]),
                                     narrow(weight[1]), narrow(weight[2]), narrow(weight[3])),
          "describe a convolution's weight");
    check(cudnnSetConvolution2dDescriptor(settings_, narrow(rows.padding), narrow(columns.padding), narrow(rows.stride),
                                          narrow(columns.stride), narrow(rows.dilation), narrow(columns.dilation),
                                          CUDNN_CROSS_CORRELATION, cudnn_type(dtype)),
          "describe a convolution");
    check(cudnnSetConvolutionGroupCount(settings_, narrow(convolution.groups)), "group a convolution");
    if (dtype == DType::float32) check(cudnnSetConvolutionMathType(settings_, CUDNN_FMA_MATH), "turn TF32 off");
    if (rows.dilation > 1 || columns.dilation > 1) forward_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
  }

  cudnnStatus_t find_workspace(cudnnHandle_t handle, Tensor wanted, std::size_t& bytes) const {
    if (wanted == Tensor::output)
      return cudnnGetConvolutionForwardWorkspaceSize(handle, input_, weight_, settings_, output_, forward_, &bytes);
    if (wanted == Tensor::input)
      return cudnnGetConvolutionBackwardDataWorkspaceSize(handle, weight_, output_, settings_, input_, data, &bytes);
    return cudnnGetConvolutionBackwardFilterWorkspaceSize(handle, input_, output_, settings_, weight_, filter, &bytes);
  }

  template <class T>
  cudnnStatus_t run(cudnnHandle_t handle, Tensor wanted, const void* first, const void* second, void* workspace,
                    std::size_t bytes, void* result) const {
    const T one = 1, zero = 0;
    if (wanted == Tensor::output) {
      return cudnnConvolutionForward(handle, &one, input_, first, weight_, second, settings_, forward_, workspace,
                                     bytes, &zero, output_, result);
    }
    if (wanted == Tensor::input) {
      return cudnnConvolutionBackwardData(handle, &one, weight_, first, output_, second, settings_, data, workspace,
                                          bytes, &zero, input_, result);
    }
    return cudnnConvolutionBackwardFilter(handle, &one, input_, first, output_, second, settings_, filter, workspace,
                                          bytes, &zero, weight_, result);
  }

 private:
  static constexpr cudnnConvolutionBwdDataAlgo_t data = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
  static constexpr cudnnConvolutionBwdFilterAlgo_t filter = CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1;

  cudnnConvolutionFwdAlgo_t forward_ = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;  // it cannot dilate
  TensorDescriptor input_, output_;
  Descriptor<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor> weight_;
  Descriptor<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor>
      settings_;
};

class Convolutions final : public ConvolutionKernels {
 public:
  explicit Convolutions(Context& context) : context_(context) {}

  void unfold(DType dtype, const Window& window, Index planes, double fill, const void* images,
              void* patches) const override {
    unfold_windows(context_, dtype, window, planes, fill, images, patches);
  }

  void fold(DType dtype, const Window& window, Index planes, const void* patches, void* images) const override {
    fold_windows(context_, dtype, window, planes, patches, images);
  }

  // What an algorithm covers differs between versions of cuDNN, so it is asked.
  bool accepts(DType dtype, const Convolution& convolution) const override {
    if (!fits_cudnn(convolution)) return false;
    const Plan plan(dtype, convolution);
    bool accepted = true;
    for (const Tensor tensor : all_tensors) {
      context_.with_cudnn("plan a convolution", [&](cudnnHandle_t handle) {
        std::size_t bytes = 0;
        const cudnnStatus_t status = plan.find_workspace(handle, tensor, bytes);
        if (CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_NOT_SUPPORTED) return status;
        accepted = false;
        return CUDNN_STATUS_SUCCESS;
      });
    }
    return accepted;
  }

  void convolve(DType dtype, const Convolution& convolution, Tensor wanted, const void* first, const void* second,
                void* result) const override {
    const Plan plan(dtype, convolution);
    std::size_t bytes = 0;
    context_.with_cudnn("plan a convolution",
                        [&](cudnnHandle_t handle) { return plan.find_workspace(handle, wanted, bytes); });
    const Scratch<std::byte> workspace(context_.pool(), static_cast<Index>(bytes));
    context_.with_cudnn("convolve", [&](cudnnHandle_t handle) {
      return visit_float(dtype, [&]<class T>() {
        return plan.run<T>(handle, wanted, first, second, workspace.data(), bytes, result);
      });
    });
  }

 private:
  Context& context_;
};

}  // namespace

const ConvolutionKernels& make_convolution(Context& context) { return *new Convolutions(context); }

}  // namespace weft::kernels::cuda
