#include <array>
#include <optional>

#include <cuda_bf16.h>

#include "yoke/codelets/conv2d_library.hpp"
#include "yoke/codelets/launch.cuh"
#include "yoke/runtime/cuda_libraries.cuh"

namespace yoke::detail {
namespace {

enum Direction { forward, backward_data, backward_weights };

/// One direction of one convolution in cuDNN, with the fastest algorithm that a search found.
class Plan {
 public:
  Plan(CudaContext& context, const Convolution& conv, Direction direction)
      : direction_(direction), precision_(conv.precision) {
    const cudnnDataType_t type = precision_ == Precision::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT;
    const auto& [down, across] = conv.window;
    check(cudnnCreateTensorDescriptor(x_.out()), "describing a tensor");
    check(cudnnCreateTensorDescriptor(y_.out()), "describing a tensor");
    check(cudnnCreateFilterDescriptor(w_.out()), "describing a filter");
    check(cudnnCreateConvolutionDescriptor(conv_.out()), "describing a convolution");
    const std::array statuses{
        cudnnSetTensor4dDescriptor(x_, CUDNN_TENSOR_NHWC, type, conv.samples, conv.channels, conv.rows, conv.columns),
        cudnnSetTensor4dDescriptor(y_, CUDNN_TENSOR_NHWC, type, conv.samples, conv.filters, conv.out_rows,
                                   conv.out_columns),
        cudnnSetFilter4dDescriptor(w_, type, CUDNN_TENSOR_NHWC, conv.filters, conv.channels / conv.groups, down.size,
                                   across.size),
        cudnnSetConvolution2dDescriptor(conv_, down.padding, across.padding, down.stride, across.stride, down.dilation,
                                        across.dilation, CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
        cudnnSetConvolutionGroupCount(conv_, conv.groups),
        // cuDNN's default would quietly use TF32.
        cudnnSetConvolutionMathType(conv_, precision_ == Precision::f32 ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH)};
    if (std::ranges::count(statuses, CUDNN_STATUS_SUCCESS) != std::ssize(statuses)) return;

    cudnnHandle_t cudnn = context.cudnn();
    algorithm_ = context.remembered(hash_of(conv, direction), [&] { return search(cudnn); });
    if (algorithm_ != none && query_workspace(cudnn) != CUDNN_STATUS_SUCCESS) algorithm_ = none;
  }

  bool is_usable() const { return algorithm_ != none; }

  /// Reads two of the tensors and writes the third, as the direction says.
  void run(CudaContext& context, void* x, void* w, void* y) const {
    const Context::Scope scope(context);
    void* workspace = context.workspace<std::byte>(static_cast<Index>(workspace_bytes_));
    const float one = 1, zero = 0;
    cudnnHandle_t cudnn = context.cudnn();
    check(direction_ == forward
              ? cudnnConvolutionForward(cudnn, &one, x_, x, w_, w, conv_, cudnnConvolutionFwdAlgo_t(algorithm_),
                                        workspace, workspace_bytes_, &zero, y_, y)
          : direction_ == backward_data ? cudnnConvolutionBackwardData(cudnn, &one, w_, w, y_, y, conv_,
                                                                       cudnnConvolutionBwdDataAlgo_t(algorithm_),
                                                                       workspace, workspace_bytes_, &zero, x_, x)
                                        : cudnnConvolutionBackwardFilter(cudnn, &one, x_, x, y_, y, conv_,
                                                                         cudnnConvolutionBwdFilterAlgo_t(algorithm_),
                                                                         workspace, workspace_bytes_, &zero, w_, w),
          "a convolution");
  }

 private:
  static constexpr int none = -1;

  /// Only direct algorithms count: FFT and Winograd round differently enough to pull the devices' results apart.
  template <class Result, class Find>
  int fastest(int direct_algorithms_mask, const Find& find) const {
    constexpr std::size_t largest_workspace = 1 << 30;
    Result results[16];
    int count = 0, fallback = none;
    if (find(std::size(results), &count, results) != CUDNN_STATUS_SUCCESS) count = 0;
    cudaGetLastError();  // an algorithm that ran out of memory leaves its error behind
    for (const Result& result : std::span(results, count)) {
      const bool is_direct = (direct_algorithms_mask >> result.algo & 1) != 0;
      if (result.status != CUDNN_STATUS_SUCCESS || !is_direct || result.memory > largest_workspace) continue;
      // The search times each algorithm with and without tensor cores, and only the wanted kind says how it will run.
      if ((result.mathType == CUDNN_FMA_MATH) == (precision_ == Precision::f32)) return result.algo;
      if (fallback == none) fallback = result.algo;
    }
    return fallback;
  }

  int search(cudnnHandle_t cudnn) const {
    if (direction_ == forward) {
      return fastest<cudnnConvolutionFwdAlgoPerf_t>(
          1 << CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM | 1 << CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM |
              1 << CUDNN_CONVOLUTION_FWD_ALGO_GEMM,
          [&](auto... out) { return cudnnFindConvolutionForwardAlgorithm(cudnn, x_, w_, conv_, y_, out...); });
    }
    if (direction_ == backward_data) {
      return fastest<cudnnConvolutionBwdDataAlgoPerf_t>(
          1 << CUDNN_CONVOLUTION_BWD_DATA_ALGO_0 | 1 << CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
          [&](auto... out) { return cudnnFindConvolutionBackwardDataAlgorithm(cudnn, w_, y_, conv_, x_, out...); });
    }
    return fastest<cudnnConvolutionBwdFilterAlgoPerf_t>(
        1 << CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0 | 1 << CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1 |
            1 << CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3,
        [&](auto... out) { return cudnnFindConvolutionBackwardFilterAlgorithm(cudnn, x_, y_, conv_, w_, out...); });
  }

  cudnnStatus_t query_workspace(cudnnHandle_t cudnn) {
    if (direction_ == forward) {
      return cudnnGetConvolutionForwardWorkspaceSize(cudnn, x_, w_, conv_, y_, cudnnConvolutionFwdAlgo_t(algorithm_),
                                                     &workspace_bytes_);
    }
    if (direction_ == backward_data) {
      return cudnnGetConvolutionBackwardDataWorkspaceSize(cudnn, w_, y_, conv_, x_,
                                                          cudnnConvolutionBwdDataAlgo_t(algorithm_), &workspace_bytes_);
    }
    return cudnnGetConvolutionBackwardFilterWorkspaceSize(
        cudnn, x_, y_, conv_, w_, cudnnConvolutionBwdFilterAlgo_t(algorithm_), &workspace_bytes_);
  }

  Direction direction_;
  Precision precision_;
  Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor> x_, y_;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> w_;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> conv_;
  int algorithm_ = none;
  std::size_t workspace_bytes_ = 0;
};

const Plan& plan_for(CudaContext& context, const Convolution& conv, Direction direction) {
  return context.cached(hash_of(conv, direction), [&] { return Plan(context, conv, direction); });
}

/// Tensors are stored as f32, so in bf16 cuDNN works on copies in the workspace.
struct Operands {
  CudaContext& context;
  bool is_bf16;

  void* input(const float* data, Index count) const {
    if (!is_bf16) return const_cast<float*>(data);
    auto* copy = context.workspace<__nv_bfloat16>(count);
    for_each(context, count, [=] __device__(Index i) { copy[i] = __float2bfloat16(data[i]); });
    return copy;
  }

  void* output(float* data, Index count) const {
    return is_bf16 ? static_cast<void*>(context.workspace<__nv_bfloat16>(count)) : data;
  }

  /// Brings what cuDNN wrote into `data`, adding a bias of `channels` values if there is one.
  void finish(const void* written, float* data, Index count, const float* bias = nullptr, unsigned channels = 1) const {
    const auto* copy = is_bf16 ? static_cast<const __nv_bfloat16*>(written) : nullptr;
    if (!copy && !bias) return;
    // cuDNN takes only tensors of fewer than 2^31 elements.
    for_each(context, count, [=] __device__(unsigned i) {
      data[i] = (copy ? __bfloat162float(copy[i]) : data[i]) + (bias ? bias[i % channels] : 0);
    });
  }
};

struct Counts {
  Index x, w, y;

  explicit Counts(const Convolution& conv)
      : x(conv.samples * conv.in_image()),
        w(Index{conv.filters} * conv.patch()),
        y(conv.samples * conv.out_pixels() * conv.filters) {}
  bool fit_cudnn() const { return std::max({x, w, y}) < Index{1} << 31; }
};

}  // namespace

bool library_forward(CudaContext& context, const Convolution& conv, const float* x, const float* w, const float* b,
                     float* y) {
  const Counts count(conv);
  if (!count.fit_cudnn() || !plan_for(context, conv, forward).is_usable()) return false;
  const Operands operands{context, conv.precision == Precision::bf16};
  void* result = operands.output(y, count.y);
  plan_for(context, conv, forward).run(context, operands.input(x, count.x), operands.input(w, count.w), result);
  operands.finish(result, y, count.y, b, conv.filters);
  return true;
}

bool library_backward(CudaContext& context, const Convolution& conv, const ConvolutionGradients<float>& g) {
  const Counts count(conv);
  if (!count.fit_cudnn() || (g.dx && !plan_for(context, conv, backward_data).is_usable()) ||
      (g.dw && !plan_for(context, conv, backward_weights).is_usable())) {
    return false;
  }
  const Operands operands{context, conv.precision == Precision::bf16};
  void* dy = operands.input(g.dy, count.y);
  if (g.dx) {
    const Context::Scope scope(context);
    void* dx = operands.output(g.dx, count.x);
    plan_for(context, conv, backward_data).run(context, dx, operands.input(g.w, count.w), dy);
    operands.finish(dx, g.dx, count.x);
  }
  if (g.dw) {
    void* dw = operands.output(g.dw, count.w);
    plan_for(context, conv, backward_weights).run(context, operands.input(g.x, count.x), dw, dy);
    operands.finish(dw, g.dw, count.w);
  }
  return true;
}

}  // namespace yoke::detail
