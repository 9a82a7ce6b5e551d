// Prints what CUDA, cuBLAS and cuDNN answer where their documentation is silent, one line for each question. Linked
// with the emulator it prints what the stand-ins answer, so the two outputs show where those should change.
#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>
#include <fmt/format.h>

#include <array>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

// Success is 0 in all three libraries. The process is short, so nothing is freed.
void must(int status, int line = __builtin_LINE()) {
  if (status != 0) throw std::runtime_error(fmt::format("status {} on line {}", status, line));
}

int number(auto enumerator) { return static_cast<int>(enumerator); }

template <class T>
T* on_device(const std::vector<T>& values) {
  void* block = nullptr;
  must(cudaMalloc(&block, values.size() * sizeof(T)));
  must(cudaMemcpy(block, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return static_cast<T*>(block);
}

void probe_runtime() {
  cudaDeviceProp properties = {};
  int driver = 0;
  must(cudaGetDeviceProperties(&properties, 0));
  must(cudaDriverGetVersion(&driver));
  fmt::print("device: {}, sm_{}{}, driver {}, runtime {}, cuDNN {}\n", properties.name, properties.major,
             properties.minor, driver, CUDART_VERSION, cudnnGetVersion());
  void* block = nullptr;
  fmt::print("cudaMalloc of a petabyte: status {}\n", int{cudaMalloc(&block, std::size_t{1} << 50)});
  fmt::print("cudaGetLastError after it: status {}\n", number(cudaGetLastError()));
  cudaPointerAttributes attributes = {};
  const int status = cudaPointerGetAttributes(&attributes, &driver);
  fmt::print("cudaPointerGetAttributes of pageable memory: status {}, type {}\n", status, number(attributes.type));
}

// Products of 1 by 1 matrices: each is 2 times its number.
void probe_products() {
  cublasHandle_t cublas = nullptr;
  must(cublasCreate(&cublas));
  const float one = 1, zero = 0;
  for (const int count : {3, 70'000}) {
    std::vector<float> numbers(count), found(count);
    for (int i = 0; i < count; ++i) numbers[i] = static_cast<float>(i);
    float* out = on_device(found);
    const int status = cublasSgemmStridedBatched(cublas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, on_device<float>({2}),
                                                 1, 0, on_device(numbers), 1, 1, &zero, out, 1, 1, count);
    must(cudaMemcpy(found.data(), out, count * sizeof(float), cudaMemcpyDeviceToHost));
    int right = 0;
    for (int i = 0; i < count; ++i) right += found[i] == 2 * numbers[i] ? 1 : 0;
    fmt::print("{} products with a batch stride of 0: status {}, {} right\n", count, status, right);
  }
  float* four = on_device(std::vector<float>(12));
  const int status =
      cublasSgemm(cublas, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, four, 1, four + 4, 2, &zero, four + 8, 2);
  fmt::print("a product with too small a leading dimension: status {}\n", status);
}

template <class Offer>
void print_offers(const std::string& question, auto list_offers, auto find_workspace, auto... problem) {
  std::array<Offer, 16> offers = {};
  int count = 0;
  const int listed = list_offers(problem..., offers.size(), &count, offers.data());
  fmt::print("{}: status {}, {} offers\n", question, listed, count);
  for (int i = 0; i < count; ++i) {
    const Offer& offer = offers[i];
    std::size_t bytes = 0;
    const int status = find_workspace(problem..., offer.algo, &bytes);
    fmt::print(
        "{}, offer {}: algorithm {}, status {}, deterministic {}, maths {}, {} bytes; asked again: {}, {} bytes\n",
        question, i, number(offer.algo), number(offer.status), number(offer.determinism), number(offer.mathType),
        offer.memory, status, bytes);
  }
}

struct Shape {
  int batch, channels, side, kernel, stride, dilation, groups;
};

void probe_convolution(cudnnHandle_t cudnn, cudnnDataType_t type, Shape s) {
  cudnnTensorDescriptor_t x = nullptr, y = nullptr;
  cudnnFilterDescriptor_t w = nullptr;
  cudnnConvolutionDescriptor_t settings = nullptr;
  for (cudnnTensorDescriptor_t* tensor : {&x, &y}) must(cudnnCreateTensorDescriptor(tensor));
  must(cudnnCreateFilterDescriptor(&w));
  must(cudnnCreateConvolutionDescriptor(&settings));
  const int out = (s.side - s.dilation * (s.kernel - 1) - 1) / s.stride + 1;
  must(cudnnSetTensor4dDescriptor(x, CUDNN_TENSOR_NCHW, type, s.batch, s.channels, s.side, s.side));
  must(cudnnSetTensor4dDescriptor(y, CUDNN_TENSOR_NCHW, type, s.batch, s.channels, out, out));
  must(cudnnSetFilter4dDescriptor(w, type, CUDNN_TENSOR_NCHW, s.channels, s.channels / s.groups, s.kernel, s.kernel));
  must(cudnnSetConvolution2dDescriptor(settings, 0, 0, s.stride, s.stride, s.dilation, s.dilation,
                                       CUDNN_CROSS_CORRELATION, type));
  must(cudnnSetConvolutionGroupCount(settings, s.groups));
  if (type == CUDNN_DATA_FLOAT) must(cudnnSetConvolutionMathType(settings, CUDNN_FMA_MATH));
  const std::string name =
      fmt::format("convolution of type {}, {}x{}x{}^2, kernel {}, stride {}, dilation {}, groups {}", number(type),
                  s.batch, s.channels, s.side, s.kernel, s.stride, s.dilation, s.groups);
  print_offers<cudnnConvolutionFwdAlgoPerf_t>(name + ", output", cudnnGetConvolutionForwardAlgorithm_v7,
                                              cudnnGetConvolutionForwardWorkspaceSize, cudnn, x, w, settings, y);
  print_offers<cudnnConvolutionBwdDataAlgoPerf_t>(name + ", input", cudnnGetConvolutionBackwardDataAlgorithm_v7,
                                                  cudnnGetConvolutionBackwardDataWorkspaceSize, cudnn, w, y, settings,
                                                  x);
  print_offers<cudnnConvolutionBwdFilterAlgoPerf_t>(name + ", weight", cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                                                    cudnnGetConvolutionBackwardFilterWorkspaceSize, cudnn, x, y,
                                                    settings, w);
}

// One layer from 3 to 5 features, on two sequences of 4 and 2 steps.
void probe_recurrent(cudnnHandle_t cudnn, cudnnRNNMode_t cell, int gates, int directions) {
  cudnnDropoutDescriptor_t none = nullptr;
  cudnnRNNDescriptor_t network = nullptr;
  cudnnRNNDataDescriptor_t steps = nullptr;
  cudnnTensorDescriptor_t matrix_shape = nullptr, bias_shape = nullptr;
  must(cudnnCreateDropoutDescriptor(&none));
  must(cudnnCreateRNNDescriptor(&network));
  must(cudnnCreateRNNDataDescriptor(&steps));
  for (cudnnTensorDescriptor_t* tensor : {&matrix_shape, &bias_shape}) must(cudnnCreateTensorDescriptor(tensor));
  must(cudnnSetDropoutDescriptor(none, cudnn, 0, nullptr, 0, 0));
  must(cudnnSetRNNDescriptor_v8(network, CUDNN_RNN_ALGO_STANDARD, cell, CUDNN_RNN_DOUBLE_BIAS,
                                directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
                                CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_FMA_MATH, 3, 5, 5, 1, none,
                                CUDNN_RNN_PADDED_IO_ENABLED));
  const std::array lengths{4, 2};
  must(cudnnSetRNNDataDescriptor(steps, CUDNN_DATA_FLOAT, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_UNPACKED, 4, 2, 3,
                                 lengths.data(), nullptr));
  const std::string name = fmt::format("recurrent cell {} in {} directions", number(cell), directions);
  for (const cudnnForwardMode_t mode : {CUDNN_FWD_MODE_INFERENCE, CUDNN_FWD_MODE_TRAINING}) {
    std::size_t work = 0, reserve = 0;
    must(cudnnGetRNNTempSpaceSizes(cudnn, network, mode, steps, &work, &reserve));
    fmt::print("{}, mode {}: {} bytes of workspace, {} of reserve\n", name, number(mode), work, reserve);
  }
  std::size_t bytes = 0;
  must(cudnnGetRNNWeightSpaceSize(cudnn, network, &bytes));
  const char* space = on_device(std::vector<char>(bytes));
  for (int direction = 0; direction < directions; ++direction) {
    std::string offsets;
    for (int id = 0; id < 2 * gates; ++id) {
      void *matrix = nullptr, *bias = nullptr;
      must(cudnnGetRNNWeightParams(cudnn, network, direction, bytes, space, id, matrix_shape, &matrix, bias_shape,
                                   &bias));
      offsets += fmt::format(" {}/{}", static_cast<char*>(matrix) - space, static_cast<char*>(bias) - space);
    }
    fmt::print("{}, matrix/bias offsets of direction {}: in {} bytes,{}\n", name, direction, bytes, offsets);
  }
}

}  // namespace

int main() try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // so that a crash keeps the answers before it
  must(cudaSetDevice(0));
  probe_runtime();
  probe_products();
  cudnnHandle_t cudnn = nullptr;
  must(cudnnCreate(&cudnn));
  for (const cudnnDataType_t type : {CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE}) {
    for (const Shape shape : {Shape{2, 4, 9, 3, 1, 1, 1}, Shape{2, 4, 9, 3, 2, 2, 2}, Shape{64, 64, 58, 3, 1, 1, 1},
                              Shape{32, 128, 30, 3, 1, 1, 128}, Shape{8, 256, 128, 7, 2, 1, 1}}) {
      probe_convolution(cudnn, type, shape);
    }
  }
  for (const int directions : {1, 2}) {
    probe_recurrent(cudnn, CUDNN_RNN_TANH, 1, directions);
    probe_recurrent(cudnn, CUDNN_GRU, 3, directions);
    probe_recurrent(cudnn, CUDNN_LSTM, 4, directions);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
