#pragma once

#include "yoke/codelets/conv/convolution.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// A backward pass that skips the zeros of dy, of which a max pool leaves three in four and a ReLU more.
/// Returns false, having written nothing, if the shapes do not suit it or dy has too few zeros for it to pay.
template <class T>
bool sparse_backward(CpuContext&, const Convolution&, const ConvolutionGradients<T>&);

}  // namespace yoke::detail
