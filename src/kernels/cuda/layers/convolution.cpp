#include "kernels/layers/convolution.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <span>

#include "kernels/cuda/backend.hpp"
#include "kernels/cuda/layers/cudnn.hpp"
#include "kernels/cuda/layers/windows.hpp"
#include "weft/kernels/devices.hpp"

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

// The cap ignores how much memory is free, so that a convolution gets the same algorithm, and bits, on every run.
std::size_t workspace_cap(DType dtype, const Convolution& convolution) {
  Index bytes = Index{256} << 20;
  for (const Tensor tensor : all_tensors) bytes += size_of(convolution.shape_of(tensor)) * element_size(dtype);
  return bytes;
}

// These algorithms transform whole tiles, so a large value or a NaN spoils outputs whose windows do not hold it.
bool mixes_tiles(cudnnConvolutionFwdAlgo_t id) {
  return id == CUDNN_CONVOLUTION_FWD_ALGO_FFT || id == CUDNN_CONVOLUTION_FWD_ALGO_FFT_TILING ||
         id == CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED;
}
bool mixes_tiles(cudnnConvolutionBwdDataAlgo_t id) {
  return id == CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT || id == CUDNN_CONVOLUTION_BWD_DATA_ALGO_FFT_TILING ||
         id == CUDNN_CONVOLUTION_BWD_DATA_ALGO_WINOGRAD_NONFUSED;
}
bool mixes_tiles(cudnnConvolutionBwdFilterAlgo_t id) {
  return id == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT || id == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_FFT_TILING ||
         id == CUDNN_CONVOLUTION_BWD_FILTER_ALGO_WINOGRAD_NONFUSED;
}

struct Algorithm {
  int id;  // in cuDNN's enum for the tensor that it computes
  std::size_t workspace_bytes;
};

// A convolution in cuDNN's terms.
class Plan {
 public:
  Plan(DType dtype, const Convolution& convolution, bool allows_tf32)
      : cap_(workspace_cap(dtype, convolution)),
        input_(dtype, convolution.shape_of(Tensor::input)),
        output_(dtype, convolution.shape_of(Tensor::output)) {
    const Slide &rows = convolution.window.rows, &columns = convolution.window.columns;
    const Shape weight = convolution.shape_of(Tensor::weight);
    const auto narrow = [](Index value) { return static_cast<int>(value); };
    check(cudnnSetFilter4dDescriptor(weight_, cudnn_type(dtype), CUDNN_TENSOR_NCHW, narrow(weight[0]),
                                     narrow(weight[1]), narrow(weight[2]), narrow(weight[3])),
          "describe a convolution's weight");
    check(cudnnSetConvolution2dDescriptor(settings_, narrow(rows.padding), narrow(columns.padding), narrow(rows.stride),
                                          narrow(columns.stride), narrow(rows.dilation), narrow(columns.dilation),
                                          CUDNN_CROSS_CORRELATION, cudnn_compute_type(dtype)),
          "describe a convolution");
    check(cudnnSetConvolutionGroupCount(settings_, narrow(convolution.groups)), "group a convolution");
    check(cudnnSetConvolutionMathType(settings_, cudnn_maths(dtype, allows_tf32)), "choose a convolution's precision");
  }

  std::optional<Algorithm> choose(cudnnHandle_t cudnn, Tensor wanted) const {
    if (wanted == Tensor::output) {
      return first_offer<cudnnConvolutionFwdAlgoPerf_t>(cudnnGetConvolutionForwardAlgorithm_v7,
                                                        cudnnGetConvolutionForwardWorkspaceSize, cudnn, input_, weight_,
                                                        settings_, output_);
    }
    if (wanted == Tensor::input) {
      return first_offer<cudnnConvolutionBwdDataAlgoPerf_t>(cudnnGetConvolutionBackwardDataAlgorithm_v7,
                                                            cudnnGetConvolutionBackwardDataWorkspaceSize, cudnn,
                                                            weight_, output_, settings_, input_);
    }
    return first_offer<cudnnConvolutionBwdFilterAlgoPerf_t>(cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                                                            cudnnGetConvolutionBackwardFilterWorkspaceSize, cudnn,
                                                            input_, output_, settings_, weight_);
  }

  template <class T>
  cudnnStatus_t run(cudnnHandle_t cudnn, Tensor wanted, Algorithm algorithm, const void* first, const void* second,
                    void* workspace, void* result) const {
    const T one = 1, zero = 0;
    const auto [id, bytes] = algorithm;
    if (wanted == Tensor::output) {
      return cudnnConvolutionForward(cudnn, &one, input_, first, weight_, second, settings_,
                                     static_cast<cudnnConvolutionFwdAlgo_t>(id), workspace, bytes, &zero, output_,
                                     result);
    }
    if (wanted == Tensor::input) {
      return cudnnConvolutionBackwardData(cudnn, &one, weight_, first, output_, second, settings_,
                                          static_cast<cudnnConvolutionBwdDataAlgo_t>(id), workspace, bytes, &zero,
                                          input_, result);
    }
    return cudnnConvolutionBackwardFilter(cudnn, &one, input_, first, output_, second, settings_,
                                          static_cast<cudnnConvolutionBwdFilterAlgo_t>(id), workspace, bytes, &zero,
                                          weight_, result);
  }

 private:
  // The best by cuDNN's heuristics that repeats bit for bit and stays under the cap. A timed choice would not repeat.
  // An offer may assume tensor cores, so its workspace is asked for again, under this plan's own settings.
  template <class Offer>
  std::optional<Algorithm> first_offer(auto list_offers, auto find_workspace, const auto&... problem) const {
    constexpr int most_offers = 2 * CUDNN_CONVOLUTION_FWD_ALGO_COUNT;
    std::array<Offer, most_offers> offers = {};
    int count = 0;
    if (!is_supported(list_offers(problem..., most_offers, &count, offers.data()))) return std::nullopt;
    for (const Offer& offer : std::span(offers).first(count)) {
      if (offer.status != CUDNN_STATUS_SUCCESS || offer.determinism != CUDNN_DETERMINISTIC) continue;
      if (mixes_tiles(offer.algo)) continue;
      std::size_t bytes = 0;
      if (is_supported(find_workspace(problem..., offer.algo, &bytes)) && bytes <= cap_) {
        return Algorithm{offer.algo, bytes};
      }
    }
    return std::nullopt;
  }

  static bool is_supported(cudnnStatus_t status) {
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
    check(status, "plan a convolution");
    return true;
  }

  std::size_t cap_;
  TensorDescriptor input_, output_;
  Descriptor<cudnnFilterDescriptor_t, cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor> weight_;
  Descriptor<cudnnConvolutionDescriptor_t, cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor>
      settings_;
};

class Convolutions final : public ConvolutionKernels {
 public:
  Convolutions(Context& context, const Cudnn& cudnn) : context_(context), cudnn_(cudnn) {}

  void unfold(DType dtype, const Window& window, Index planes, double fill, const void* images,
              void* patches) const override {
    unfold_windows(context_, dtype, window, planes, fill, images, patches);
  }

  void fold(DType dtype, const Window& window, Index planes, const void* patches, void* images) const override {
    fold_windows(context_, dtype, window, planes, patches, images);
  }

  void pool(DType dtype, const Window& window, bool takes_max, Index planes, const void* images, void* out,
            Index* winners) const override {
    pool_windows(context_, dtype, window, takes_max, planes, images, out, winners);
  }

  void pool_backward(DType dtype, const Window& window, Index planes, const void* d_out, const Index* winners,
                     void* d_images) const override {
    unpool_windows(context_, dtype, window, planes, d_out, winners, d_images);
  }

  bool accepts(DType dtype, const Convolution& convolution) const override {
    if (is_half(dtype) && !context_.has_tensor_cores(dtype)) return false;
    return fits_cudnn(convolution) && std::all_of(all_tensors.begin(), all_tensors.end(), [&](Tensor tensor) {
             return algorithm_for(dtype, convolution, tensor, false).has_value();
           });
  }

  void convolve(DType dtype, const Convolution& convolution, Tensor wanted, const void* first, const void* second,
                void* result) const override {
    const bool uses_tf32 = dtype == DType::float32 && allow_tf32() && algorithm_for(dtype, convolution, wanted, true);
    const Plan plan(dtype, convolution, uses_tf32);
    const Algorithm algorithm = algorithm_for(dtype, convolution, wanted, uses_tf32).value();
    const Scratch<std::byte> workspace(context_.pool(), static_cast<Index>(algorithm.workspace_bytes));
    cudnn_.submit([&](cudnnHandle_t cudnn) {
      visit_float(detail::traits_of(dtype).compute, [&]<class T>() {
        check(plan.run<T>(cudnn, wanted, algorithm, first, second, workspace.data(), result), "convolve");
      });
    });
  }

 private:
  // The heuristics can take longer than the convolution, so their answers are remembered.
  std::optional<Algorithm> algorithm_for(DType dtype, const Convolution& convolution, Tensor wanted,
                                         bool allows_tf32) const {
    constexpr std::size_t most_remembered = 4096;
    const std::tuple key(dtype, convolution, wanted, allows_tf32);
    const std::lock_guard lock(mutex_);
    if (const auto known = chosen_.find(key); known != chosen_.end()) return known->second;
    std::optional<Algorithm> algorithm;
    cudnn_.submit(
        [&](cudnnHandle_t cudnn) { algorithm = Plan(dtype, convolution, allows_tf32).choose(cudnn, wanted); });
    if (chosen_.size() == most_remembered) chosen_.clear();
    return chosen_[key] = algorithm;
  }

  Context& context_;
  const Cudnn& cudnn_;
  mutable std::mutex mutex_;
  mutable std::map<std::tuple<DType, Convolution, Tensor, bool>, std::optional<Algorithm>> chosen_;
};

}  // namespace

const ConvolutionKernels& make_convolution(Context& context, const Cudnn& cudnn) {
  return *new Convolutions(context, cudnn);
}

}  // namespace weft::kernels::cuda
