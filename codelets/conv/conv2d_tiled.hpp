#pragma once

#include "yoke/codelets/conv/conv2d_narrow.hpp"

// The GPU's fast path for narrow convolutions with a 3x3 or 5x5 kernel and no dilation. Each returns false for others.
// `Y` is float or BFloat16, and the arguments are those of `narrow_forward` and `narrow_backward`.
namespace yoke::detail {

template <class Y>
bool tiled_forward(CudaContext&, const NarrowConvolution&, const float* x, const float* w, const float* b, Y* y,
                   std::uint8_t* choice);
template <class Y>
bool tiled_backward(CudaContext&, const NarrowConvolution&, const float* x, const Y* dy, const std::uint8_t* choice,
                    float* dw, float* db);

}  // namespace yoke::detail
