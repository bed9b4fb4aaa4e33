#pragma once

#include "yoke/codelets/support/rows.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// y = w * normal + b, with normal = (x - mean) / sqrt(variance + eps) along each row.
/// `moments` is [rows, 2]: the mean's distance from the row's first value, which keeps its digits when the mean is
/// large, and 1 / sqrt(variance + eps).
template <class T>
struct LayerNormForward {
  static constexpr auto name = "layer_norm_forward";
  static void cpu(CpuContext&, In<T, 2> x, In<T> w, In<T> b, Out<T, 2> y, Out<T, 2> moments, T eps);
  static void cuda(CudaContext&, In<T, 2> x, In<T> w, In<T> b, Out<T, 2> y, Out<T, 2> moments, T eps);

  template <class Lanes>
  YOKE_HOST_DEVICE static void row(Index n, In<T, 2> x, In<T> w, In<T> b, Out<T, 2> y, Out<T, 2> moments, T eps) {
    const Index width = x.extent(1);
    const T *in = &x(n, 0), first = in[0];
    const T mean = sum_along<Lanes>(width, [=](Index i) { return in[i] - first; }) / width;
    const auto centred = [=](Index i) { return in[i] - first - mean; };
    const T scale =
        1 / std::sqrt(sum_along<Lanes>(width, [=](Index i) { return centred(i) * centred(i); }) / width + eps);
    for_each_along<Lanes>(width, [=](Index i) { y[n * width + i] = centred(i) * scale * w[i] + b[i]; });
    if (Lanes::lane() == 0) moments(n, 0) = mean, moments(n, 1) = scale;
  }
};

/// dw and db sum dy * normal and dy over the rows. With g = w * dy and means along the row,
/// dx = (g - mean(g) - normal * mean(g * normal)) / sqrt(variance + eps). `dx` is optional.
template <class T>
struct LayerNormBackward {
  static constexpr auto name = "layer_norm_backward";
  static void cpu(CpuContext&, In<T, 2> x, In<T> w, In<T, 2> moments, In<T, 2> dy, Out<T, 2> dx, Out<T> dw, Out<T> db);
  static void cuda(CudaContext&, In<T, 2> x, In<T> w, In<T, 2> moments, In<T, 2> dy, Out<T, 2> dx, Out<T> dw,
                   Out<T> db);

  /// A row's normalised values, by position.
  struct Normal {
    const T* x;
    T first, mean, scale;

    YOKE_HOST_DEVICE Normal(Index n, In<T, 2> all, In<T, 2> moments)
        : x(&all(n, 0)), first(x[0]), mean(moments(n, 0)), scale(moments(n, 1)) {}
    YOKE_HOST_DEVICE T operator[](Index i) const { return (x[i] - first - mean) * scale; }
  };

  template <class Lanes>
  YOKE_HOST_DEVICE static void row(const Normal& normal, In<T> w, const T* dy, T* dx) {
    const Index width = w.size();
    const T offset = sum_along<Lanes>(width, [=](Index i) { return w[i] * dy[i]; }) / width;
    const T slope = sum_along<Lanes>(width, [=](Index i) { return w[i] * dy[i] * normal[i]; }) / width;
    for_each_along<Lanes>(width, [=](Index i) { dx[i] = (w[i] * dy[i] - offset - normal[i] * slope) * normal.scale; });
  }
};

}  // namespace yoke::detail
