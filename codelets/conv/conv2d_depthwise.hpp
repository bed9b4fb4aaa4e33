#pragma once

#include "yoke/codelets/conv/convolution.hpp"
#include "yoke/runtime/context.hpp"

// A GPU's convolutions with one filter for each channel, which cuDNN runs far below the speed of its memory. Both
// return false, having done nothing, unless the kernel is 3x3, 5x5 or 7x7 and the stride 1 or 2.
namespace yoke::detail {

template <class S>
bool depthwise_forward(CudaContext&, const Convolution&, const S* x, const float* w, const float* b, S* y);
template <class S>
bool depthwise_backward(CudaContext&, const Convolution&, const ConvolutionGradients<float, S>&);

}  // namespace yoke::detail
