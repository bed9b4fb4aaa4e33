#include "yoke/codelets/conv/conv2d_cudnn.cuh"
#include "yoke/codelets/conv/conv2d_depthwise.hpp"
#include "yoke/codelets/conv/conv2d_library.hpp"
#include "yoke/codelets/elementwise/convert.hpp"
#include "yoke/codelets/support/bf16_cores.hpp"
#include "yoke/codelets/support/launch.cuh"
#include "yoke/codelets/support/side_by_side.hpp"

// cuDNN wants all three tensors in one type, `E`. Those that are stored in another are copied through the workspace.
namespace yoke::detail {
namespace {

template <class E, class X, class Y>
bool forward(CudaContext& context, const Convolution& conv, const X* x, const float* w, Y* y) {
  bool is_done = false;
  write_as<E>(context, y, conv.y_size(), [&](E* result) {
    is_done = cudnn_convolve(context, conv, Result::y,
                             {read_as<E>(context, x, conv.x_size()), read_as<E>(context, w, conv.w_size()), result});
  });
  return is_done;
}

template <class E, class X, class Y>
bool backward(CudaContext& context, const Convolution& conv, const ConvolutionGradients<float, X, Y>& g) {
  const E* dy = read_as<E>(context, g.dy, conv.y_size());
  bool has_dw = !g.dw, has_dx = !g.dx;
  const auto weights = [&](CudaContext& on) {
    write_as<E>(on, g.dw, conv.w_size(), [&](E* dw) {
      has_dw = cudnn_convolve(on, conv, Result::w, {read_as<E>(on, g.x, conv.x_size()), dw, dy});
    });
  };
  const auto inputs = [&] {
    write_as<E>(context, g.dx, conv.x_size(), [&](E* dx) {
      has_dx = cudnn_convolve(context, conv, Result::x, {dx, read_as<E>(context, g.w, conv.w_size()), dy});
    });
  };
  if (g.dw && g.dx) {
    side_by_side(context, weights, inputs);
  } else {
    g.dw ? weights(context) : inputs();
  }
  return has_dw && has_dx;
}

Convolution within_ability(CudaContext& context, Convolution conv) {
  if (conv.precision == Precision::bf16 && !has_bf16_cores(context)) conv.precision = Precision::f32;
  return conv;
}

}  // namespace

template <class X, class Y>
bool library_forward(CudaContext& context, const Convolution& conv, const X* x, const float* w, const float* b, Y* y) {
  if constexpr (std::is_same_v<X, Y>) {
    if (depthwise_forward(context, conv, x, w, b, y)) return true;
  }
  const Convolution able = within_ability(context, conv);
  if (!(able.precision == Precision::bf16 ? forward<BFloat16>(context, able, x, w, y)
                                          : forward<float>(context, able, x, w, y)))
    return false;
  const unsigned filters = conv.filters;  // cuDNN takes only tensors of fewer than 2^31 elements
  if (b) for_each(context, conv.y_size(), [=] __device__(unsigned i) { store(y[i], y[i] + b[i % filters]); });
  return true;
}

template <class X, class Y>
bool library_backward(CudaContext& context, const Convolution& conv, const ConvolutionGradients<float, X, Y>& g) {
  if constexpr (std::is_same_v<X, Y>) {
    if (depthwise_backward(context, conv, g)) return true;
  }
  const Convolution able = within_ability(context, conv);
  return able.precision == Precision::bf16 ? backward<BFloat16>(context, able, g) : backward<float>(context, able, g);
}

#define YOKE_INSTANTIATE_LIBRARY(X, Y)                                                                       \
  template bool library_forward(CudaContext&, const Convolution&, const X*, const float*, const float*, Y*); \
  template bool library_backward(CudaContext&, const Convolution&, const ConvolutionGradients<float, X, Y>&)

YOKE_INSTANTIATE_LIBRARY(float, float);
YOKE_INSTANTIATE_LIBRARY(float, BFloat16);
YOKE_INSTANTIATE_LIBRARY(BFloat16, BFloat16);

}  // namespace yoke::detail
