#pragma once

#include <utility>

#include "yoke/codelets/conv2d_library.hpp"
#include "yoke/codelets/conv2d_narrow.hpp"
#include "yoke/codelets/conv2d_unrolled.hpp"

// On each device, a convolution takes the first of three ways that suits it: Yoke's kernels for few channels, the
// device's library, or a matrix product on unrolled patches.
namespace yoke::detail {

/// y[n,i,j,k] = b[k] + sum over r, s, c of x[n, i + r, j + s, c] * w[k,r,s,c], with the window's stride, padding and
/// dilation. `b` is optional.
template <class T>
struct Conv2dForward {
  static constexpr auto name = "conv2d_forward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<T, 4> x, In<T, 4> w, In<T> b, Out<T, 4> y, Conv2dSettings settings) {
    const auto conv = Convolution::of(settings, x.extents, w.extent(0));
    if (conv.is_narrow()) return narrow_forward<T>(context, {conv}, x.data, w.data, b.data, y.data, nullptr);
    if constexpr (std::is_same_v<T, float>) {
      if (library_forward(context, conv, x.data, w.data, b.data, y.data)) return;
    }
    unrolled_forward(context, conv, x.data, w.data, b.data, y.data);
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// `dx` and `db` are optional.
template <class T>
struct Conv2dBackward {
  static constexpr auto name = "conv2d_backward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<T, 4> x, In<T, 4> w, In<T, 4> dy, Out<T, 4> dx, Out<T, 4> dw, Out<T> db,
                   Conv2dSettings settings) {
    const auto conv = Convolution::of(settings, x.extents, w.extent(0));
    ConvolutionGradients<T> left{x.data, w.data, dy.data, dx.data, dw.data};
    if (conv.is_narrow()) {
      narrow_backward<T>(context, {conv}, x.data, dy.data, nullptr, std::exchange(left.dw, nullptr), db.data);
      if (!dx) return;
    } else if (db) {
      sum_columns(context, dy.data, dy.size() / conv.filters, conv.filters, db.data);
    }
    if constexpr (std::is_same_v<T, float>) {
      if (library_backward(context, conv, left)) return;
    }
    unrolled_backward(context, conv, left);
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// A narrow convolution, ReLU and 2x2 max pool in one pass, so that the convolution's output is never stored.
/// `y` and `choice` are channels-last, or in PyTorch's order if `flatten` is set.
template <class T>
struct ConvReluPoolForward {
  static constexpr auto name = "conv_relu_pool_forward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<T, 4> x, In<T, 4> w, In<T> b, Out<T> y, Out<std::uint8_t> choice,
                   Conv2dSettings settings, bool flatten) {
    narrow_forward(context, {Convolution::of(settings, x.extents, w.extent(0)), 2, flatten}, x.data, w.data, b.data,
                   y.data, choice.data);
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// Gives no dx, so it serves only a network's first layer.
template <class T>
struct ConvReluPoolBackward {
  static constexpr auto name = "conv_relu_pool_backward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<T, 4> x, In<T> dy, In<std::uint8_t> choice, Out<T, 4> dw, Out<T> db,
                   Conv2dSettings settings, bool flatten) {
    narrow_backward(context, {Convolution::of(settings, x.extents, dw.extent(0)), 2, flatten}, x.data, dy.data,
                    choice.data, dw.data, db.data);
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

}  // namespace yoke::detail
