#pragma once

#include "yoke/codelets/conv/convolution.hpp"
#include "yoke/runtime/context.hpp"

// Convolutions in oneDNN and cuDNN. Each returns false if the library cannot do this one.
namespace yoke::detail {

bool library_forward(CpuContext&, const Convolution&, const float* x, const float* w, const float* b, float* y);
bool library_backward(CpuContext&, const Convolution&, const ConvolutionGradients<float>&);

template <class X, class Y>
bool library_forward(CudaContext&, const Convolution&, const X* x, const float* w, const float* b, Y* y);
template <class X, class Y>
bool library_backward(CudaContext&, const Convolution&, const ConvolutionGradients<float, X, Y>&);

}  // namespace yoke::detail
