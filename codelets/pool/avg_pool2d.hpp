#pragma once

#include "yoke/codelets/support/window.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// y = the mean of each window, with padding counted as zeros. Images are [samples, rows, columns, channels].
template <class T>
struct AvgPool2dForward {
  static constexpr auto name = "avg_pool2d_forward";
  static void cpu(CpuContext&, In<T, 4> x, Out<T, 4> y, Window window);
  static void cuda(CudaContext&, In<T, 4> x, Out<T, 4> y, Window window);
};

/// dx = the sum of dy over the windows that cover each input, divided by a window's size.
template <class T>
struct AvgPool2dBackward {
  static constexpr auto name = "avg_pool2d_backward";
  static void cpu(CpuContext&, In<T, 4> dy, Out<T, 4> dx, Window window);
  static void cuda(CudaContext&, In<T, 4> dy, Out<T, 4> dx, Window window);
};

/// The positions from `first` up to but not including `last` along one axis.
struct Stretch {
  int first, last;
};

/// The inputs under the window at `output`.
YOKE_HOST_DEVICE inline Stretch inputs_under(const Slide& slide, int output, Index inputs) {
  const int first = slide.input(output, 0), last = first + slide.size;
  return {first < 0 ? 0 : first, last < inputs ? last : static_cast<int>(inputs)};
}

/// The outputs whose windows cover `input`.
YOKE_HOST_DEVICE inline Stretch outputs_over(const Slide& slide, int input, Index outputs) {
  const int padded = input + slide.padding, last = padded / slide.stride + 1;
  return {padded < slide.size ? 0 : (padded - slide.size) / slide.stride + 1,
          last < outputs ? last : static_cast<int>(outputs)};
}

}  // namespace yoke::detail
