#pragma once

#include "yoke/codelets/conv/convolution.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// Which of a convolution's three tensors is computed from the other two. For x and w that is their gradient.
enum class Result { x, w, y };

/// The elements are bf16 in that precision, and otherwise f32.
struct ConvolutionTensors {
  const void *x, *w, *y;
};

/// Runs the fastest of cuDNN's direct engines, which is found by timing them on first use, and remembered.
/// Returns false if it has none for this convolution.
bool cudnn_convolve(CudaContext&, const Convolution&, Result, const ConvolutionTensors&);

}  // namespace yoke::detail
