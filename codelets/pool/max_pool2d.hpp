#pragma once

#include "yoke/codelets/support/window.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// The `choice` of an output that passes no gradient back, because a fused ReLU made it zero.
inline constexpr std::int32_t no_choice = -1;

/// y = the largest x in each window, after a ReLU if `relu` is set; `choice` is that tap's number.
/// Images are [samples, rows, columns, channels].
template <class T>
struct MaxPool2dForward {
  static constexpr auto name = "max_pool2d_forward";
  static void cpu(CpuContext&, In<T, 4> x, Out<T, 4> y, Out<std::int32_t, 4> choice, Window window, bool relu);
  static void cuda(CudaContext&, In<T, 4> x, Out<T, 4> y, Out<std::int32_t, 4> choice, Window window, bool relu);
};

/// dx = the sum of dy over the windows that chose each input.
template <class T>
struct MaxPool2dBackward {
  static constexpr auto name = "max_pool2d_backward";
  static void cpu(CpuContext&, In<T, 4> dy, In<std::int32_t, 4> choice, Out<T, 4> dx, Window window);
  static void cuda(CudaContext&, In<T, 4> dy, In<std::int32_t, 4> choice, Out<T, 4> dx, Window window);
};

}  // namespace yoke::detail
