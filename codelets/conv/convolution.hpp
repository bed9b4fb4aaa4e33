#pragma once

#include <algorithm>

#include "yoke/codelets/support/window.hpp"

namespace yoke::detail {

/// What a conv2d layer chooses, apart from its tensors' shapes.
struct Conv2dSettings {
  Window window;
  int groups;
  Precision precision;
};

/// One convolution in full. x is [samples, rows, columns, channels], w is [filters, kernel rows, kernel columns,
/// channels / groups] and y is [samples, out_rows, out_columns, filters].
struct Convolution {
  Window window;
  int groups;
  Precision precision;
  int samples, rows, columns, channels, filters, out_rows, out_columns;

  static Convolution of(const Conv2dSettings& settings, const Index (&x)[4], Index filters) {
    const auto& [window, groups, precision] = settings;
    const auto narrow = [](Index extent) { return static_cast<int>(extent); };
    return {window,
            groups,
            precision,
            narrow(x[0]),
            narrow(x[1]),
            narrow(x[2]),
            narrow(x[3]),
            narrow(filters),
            narrow(window.y.outputs(x[1])),
            narrow(window.x.outputs(x[2]))};
  }

  /// The number of weights in one filter.
  YOKE_HOST_DEVICE int patch() const { return window.taps() * (channels / groups); }
  YOKE_HOST_DEVICE Index in_image() const { return Index{rows} * columns * channels; }
  YOKE_HOST_DEVICE Index out_pixels() const { return Index{out_rows} * out_columns; }
  Index x_size() const { return samples * in_image(); }
  Index w_size() const { return Index{filters} * patch(); }
  Index y_size() const { return samples * out_pixels() * filters; }

  /// With so few channels the libraries' blocked kernels leave most lanes empty, and Yoke's own are faster.
  static bool has_few_channels(Index channels, int groups, const Window& window) {
    return channels <= 4 && groups == 1 && window.y.stride == 1 && window.x.stride == 1;
  }
  /// Whether those kernels take it.
  bool is_narrow() const {
    return has_few_channels(channels, groups, window) && filters <= 128 && Index{patch()} * (filters + 3) <= 4096 &&
           std::max(in_image(), out_pixels() * filters) < Index{1} << 30;
  }
};

/// The tensors of a backward pass. The outputs that are null are not wanted.
template <class T, class X = T, class Y = X>
struct ConvolutionGradients {
  const X* x;
  const T* w;
  const Y* dy;
  X* dx;
  T* dw;
};

}  // namespace yoke::detail
