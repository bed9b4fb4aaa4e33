#pragma once

#include <type_traits>
#include <utility>

#include "yoke/codelets/conv/conv2d_library.hpp"
#include "yoke/codelets/conv/conv2d_narrow.hpp"
#include "yoke/codelets/conv/conv2d_tiled.hpp"
#include "yoke/codelets/conv/conv2d_unrolled.hpp"
#include "yoke/codelets/elementwise/convert.hpp"
#include "yoke/codelets/matmul/narrow_dense.hpp"
#include "yoke/codelets/pool/relu_pool.hpp"
#include "yoke/codelets/support/side_by_side.hpp"

// On each device, a convolution takes the first of three ways that suits it: Yoke's kernels for few channels, the
// device's library, or a matrix product on unrolled patches. x is stored as `X` and y as `Y`. A GPU's fast paths take
// bf16 as it is, and the others work on f32 copies.
namespace yoke::detail {

template <class WorkerContext, class T>
void convolve(WorkerContext& context, const Convolution& conv, const T* x, const T* w, const T* b, T* y) {
  if (conv.is_narrow()) return narrow_forward<T>(context, {conv}, x, w, b, y, nullptr);
  if constexpr (std::is_same_v<T, float>) {
    if (library_forward(context, conv, x, w, b, y)) return;
  }
  unrolled_forward(context, conv, x, w, b, y);
}

template <class WorkerContext, class X>
void convolve(WorkerContext& context, const Convolution& conv, const X* x, const float* w, const float* b,
              BFloat16* y) {
  const auto widened = [&] { return read_as<float>(context, x, conv.x_size()); };
  if constexpr (std::is_same_v<WorkerContext, CudaContext>) {
    if (conv.is_narrow() ? tiled_forward(context, {conv}, widened(), w, b, y, nullptr)
                         : library_forward(context, conv, x, w, b, y)) {
      return;
    }
  }
  write_as<float>(context, y, conv.y_size(), [&](float* wide) { convolve(context, conv, widened(), w, b, wide); });
}

/// Runs `rest` beside the sum that gives `db`, if that is wanted.
template <class WorkerContext, class Y, class Rest>
void with_bias_gradient(WorkerContext& context, const Convolution& conv, const Y* dy, Computed<Y>* db,
                        const Rest& rest) {
  if (!db) return rest();
  const auto sum = [&](WorkerContext& on) { sum_columns(on, dy, conv.y_size() / conv.filters, conv.filters, db); };
  side_by_side(context, sum, rest);
}

template <class WorkerContext, class T>
void convolve_back(WorkerContext& context, const Convolution& conv, ConvolutionGradients<T> g, T* db) {
  if (conv.is_narrow() && g.dw) {
    narrow_backward<T>(context, {conv}, g.x, g.dy, nullptr, std::exchange(g.dw, nullptr), std::exchange(db, nullptr));
    if (!g.dx) return;
  }
  with_bias_gradient(context, conv, g.dy, db, [&] {
    if constexpr (std::is_same_v<T, float>) {
      if (library_backward(context, conv, g)) return;
    }
    unrolled_backward(context, conv, g);
  });
}

template <class WorkerContext, class X>
void convolve_back(WorkerContext& context, const Convolution& conv, ConvolutionGradients<float, X, BFloat16> g,
                   float* db) {
  const auto widened = [&] { return g.dw ? read_as<float>(context, g.x, conv.x_size()) : nullptr; };
  if constexpr (std::is_same_v<WorkerContext, CudaContext>) {
    bool is_done = conv.is_narrow() && !g.dx && tiled_backward(context, {conv}, widened(), g.dy, nullptr, g.dw, db);
    if (!conv.is_narrow())
      with_bias_gradient(context, conv, g.dy, db, [&] { is_done = library_backward(context, conv, g); });
    if (is_done) return;
  }
  write_as<float>(context, g.dx, conv.x_size(), [&](float* dx) {
    const ConvolutionGradients<float> wide{widened(), g.w, read_as<float>(context, g.dy, conv.y_size()), dx, g.dw};
    convolve_back(context, conv, wide, db);
  });
}

/// y[n,i,j,k] = b[k] + sum over r, s, c of x[n, i + r, j + s, c] * w[k,r,s,c], with the window's stride, padding and
/// dilation. `b` is optional.
template <class X, class Y = X>
struct Conv2dForward {
  using T = Computed<Y>;
  static constexpr auto name = "conv2d_forward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<X, 4> x, In<T, 4> w, In<T> b, Out<Y, 4> y, Conv2dSettings settings) {
    convolve(context, Convolution::of(settings, x.extents, w.extent(0)), x.data, w.data, b.data, y.data);
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// Each gradient is optional, but `db` needs `dw`, and either `dx` or `dw` must be given. Only `dw` needs `x`.
template <class X, class Y = X>
struct Conv2dBackward {
  using T = Computed<Y>;
  static constexpr auto name = "conv2d_backward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<X, 4> x, In<T, 4> w, In<Y, 4> dy, Out<X, 4> dx, Out<T, 4> dw, Out<T> db,
                   Conv2dSettings settings) {
    convolve_back(context, Convolution::of(settings, x ? x.extents : dx.extents, w.extent(0)),
                  ConvolutionGradients<T, X, Y>{x.data, w.data, dy.data, dx.data, dw.data}, db.data);
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// A convolution, ReLU and 2x2 max pool. The convolution's output lives only in the workspace, and a narrow one's is
/// never stored. `y` and `choice` are channels-last, or in PyTorch's order if `flatten` is set.
template <class T>
struct ConvReluPoolForward {
  static constexpr auto name = "conv_relu_pool_forward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<T, 4> x, In<T, 4> w, In<T> b, Out<T> y, Out<std::uint8_t> choice,
                   Conv2dSettings settings, bool flatten) {
    const NarrowConvolution shape{Convolution::of(settings, x.extents, w.extent(0)), 2, flatten};
    if (shape.conv.is_narrow()) return narrow_forward(context, shape, x.data, w.data, b.data, y.data, choice.data);
    T* full = context.template workspace<T>(shape.conv.y_size());
    convolve(context, shape.conv, x.data, w.data, static_cast<const T*>(nullptr), full);
    relu_pool_forward<T>(context, shape, full, b.data, y.data, choice.data);
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// Each gradient is optional, but `db` needs `dw`, and either `dx` or `dw` must be given.
template <class T>
struct ConvReluPoolBackward {
  static constexpr auto name = "conv_relu_pool_backward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<T, 4> x, In<T, 4> w, In<T> dy, In<std::uint8_t> choice, Out<T, 4> dx,
                   Out<T, 4> dw, Out<T> db, Conv2dSettings settings, bool flatten) {
    const NarrowConvolution shape{Convolution::of(settings, x.extents, w.extent(0)), 2, flatten};
    if (shape.conv.is_narrow() && !dx)
      return narrow_backward(context, shape, x.data, dy.data, choice.data, dw.data, db.data);
    T* full = context.template workspace<T>(shape.conv.y_size());
    relu_pool_backward(context, shape, dy.data, choice.data, full);
    convolve_back(context, shape.conv, ConvolutionGradients<T>{x.data, w.data, full, dx.data, dw.data}, db.data);
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

}  // namespace yoke::detail
