#pragma once

#include "yoke/codelets/conv/convolution.hpp"
#include "yoke/runtime/context.hpp"

// 3x3 convolutions on one core by Winograd's F(2x2, 3x3), which takes 16 multiplications where the definition takes 36.
// Its transforms only add and halve, so unlike those of larger tiles they cost no more than a bit of accuracy.
namespace yoke::detail {

/// Whether the shapes allow it, and there are enough channels and pixels to pay for the transforms.
bool suits_winograd(const CpuContext&, const Convolution&);
void winograd_forward(CpuContext&, const Convolution&, const float* x, const float* w, const float* b, float* y);
void winograd_backward(CpuContext&, const Convolution&, const ConvolutionGradients<float>&);

}  // namespace yoke::detail
