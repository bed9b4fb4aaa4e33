#pragma once

#include "yoke/codelets/support/rows.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// y = exp(x) / the sum of exp(x) along the row.
template <class T>
struct SoftmaxForward {
  static constexpr auto name = "softmax_forward";
  static void cpu(CpuContext&, In<T, 2> x, Out<T, 2> y);
  static void cuda(CudaContext&, In<T, 2> x, Out<T, 2> y);

  template <class Lanes>
  YOKE_HOST_DEVICE static void row(Index width, const T* x, T* y) {
    const T most = largest_along<Lanes>(width, x);
    const T sum = sum_along<Lanes>(width, [=](Index i) { return y[i] = std::exp(x[i] - most); });
    for_each_along<Lanes>(width, [=](Index i) { y[i] /= sum; });
  }
};

/// dx = y * (dy - the sum of y * dy along the row).
template <class T>
struct SoftmaxBackward {
  static constexpr auto name = "softmax_backward";
  static void cpu(CpuContext&, In<T, 2> y, In<T, 2> dy, Out<T, 2> dx);
  static void cuda(CudaContext&, In<T, 2> y, In<T, 2> dy, Out<T, 2> dx);

  template <class Lanes>
  YOKE_HOST_DEVICE static void row(Index width, const T* y, const T* dy, T* dx) {
    const T mean = sum_along<Lanes>(width, [=](Index i) { return y[i] * dy[i]; });
    for_each_along<Lanes>(width, [=](Index i) { dx[i] = y[i] * (dy[i] - mean); });
  }
};

}  // namespace yoke::detail
