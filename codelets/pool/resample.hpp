#pragma once

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// The modes of PyTorch's `interpolate`, without `align_corners`. `area` is adaptive average pooling.
enum class Interpolation { nearest, linear, area };

/// y[o,:,i] = x[o,:,i], stretched or shrunk to y's length.
template <class T>
struct ResampleForward {
  static constexpr auto name = "resample_forward";
  static void cpu(CpuContext&, In<T, 3> x, Out<T, 3> y, Interpolation interpolation);
  static void cuda(CudaContext&, In<T, 3> x, Out<T, 3> y, Interpolation interpolation);
};

template <class T>
struct ResampleBackward {
  static constexpr auto name = "resample_backward";
  static void cpu(CpuContext&, In<T, 3> dy, Out<T, 3> dx, Interpolation interpolation);
  static void cuda(CudaContext&, In<T, 3> dy, Out<T, 3> dx, Interpolation interpolation);
};

}  // namespace yoke::detail
