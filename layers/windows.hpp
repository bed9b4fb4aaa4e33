#pragma once

#include "yoke/codelets/support/window.hpp"
#include "yoke/layers/layer.hpp"

// What convolutions and pools share.
namespace yoke::detail {

/// The window that a layer's options describe. A pool's stride defaults to its kernel.
template <class L>
Window window_of(const L& layer) {
  const Size2 stride = std::optional<Size2>(layer.stride).value_or(layer.kernel);
  Size2 dilation = 1;
  if constexpr (requires { layer.dilation; }) dilation = layer.dilation;
  return {{layer.kernel.height, stride.height, layer.padding.height, dilation.height},
          {layer.kernel.width, stride.width, layer.padding.width, dilation.width}};
}

/// Checks a window against the layer's input, and returns the output's shape with this many channels.
Shape slide_over(const Setup& setup, const Window& window, Index channels);
/// The same for a pool, whose windows must each hold a real input.
Shape pool_over(const Setup& setup, const Window& window);

Recorded record_max_pool(Pass& pass, const Tensor& x, const Window& window, bool after_relu);

}  // namespace yoke::detail
