#pragma once

#include "yoke/codelets/support/rows.hpp"
#include "yoke/runtime/context.hpp"

// Layer norm and, without `centres`, RMS norm, whose mean counts as zero. Activations are stored as `S`.
namespace yoke::detail {

/// y = w * normal + b, with normal = (x - mean) / sqrt(variance + eps) along each row. `b` is given only with
/// `centres`. `moments` is [rows, 2]: the mean's distance from the row's first value, which keeps its digits when the
/// mean is large, and 1 / sqrt(variance + eps).
template <class S>
struct LayerNormForward {
  using T = Computed<S>;
  static constexpr auto name = "layer_norm_forward";
  static void cpu(CpuContext&, In<S, 2> x, In<T> w, In<T> b, Out<S, 2> y, Out<T, 2> moments, T eps, bool centres);
  static void cuda(CudaContext&, In<S, 2> x, In<T> w, In<T> b, Out<S, 2> y, Out<T, 2> moments, T eps, bool centres);

  template <class Lanes>
  YOKE_HOST_DEVICE static void row(Index n, In<S, 2> x, In<T> w, In<T> b, Out<S, 2> y, Out<T, 2> moments, T eps,
                                   bool centres) {
    const Index width = x.extent(1);
    const S* const in = &x(n, 0);
    S* const out = &y(n, 0);
    const T first = centres ? T(in[0]) : 0;
    const T mean = centres ? sum_along<Lanes>(width, [=](Index i) { return in[i] - first; }) / width : 0;
    const auto centred = [=](Index i) { return in[i] - first - mean; };
    const T scale =
        1 / std::sqrt(sum_along<Lanes>(width, [=](Index i) { return centred(i) * centred(i); }) / width + eps);
    if (centres) for_each_along<Lanes>(width, [=](Index i) { store(out[i], centred(i) * scale * w[i] + b[i]); });
    if (!centres) for_each_along<Lanes>(width, [=](Index i) { store(out[i], centred(i) * scale * w[i]); });
    if (Lanes::lane() == 0) moments(n, 0) = mean, moments(n, 1) = scale;
  }
};

/// dw and db sum dy * normal and dy over the rows. With g = w * dy and means along the row,
/// dx = (g - mean(g) - normal * mean(g * normal)) / sqrt(variance + eps) + added. `dx` and `added` are optional.
template <class S>
struct LayerNormBackward {
  using T = Computed<S>;
  static constexpr auto name = "layer_norm_backward";
  static void cpu(CpuContext&, In<S, 2> x, In<T> w, In<T, 2> moments, In<S, 2> dy, In<S, 2> added, Out<S, 2> dx,
                  Out<T> dw, Out<T> db, bool centres);
  static void cuda(CudaContext&, In<S, 2> x, In<T> w, In<T, 2> moments, In<S, 2> dy, In<S, 2> added, Out<S, 2> dx,
                   Out<T> dw, Out<T> db, bool centres);

  /// A row's normalised values, by position.
  struct Normal {
    const S* x;
    T first, mean, scale;

    YOKE_HOST_DEVICE Normal(Index n, In<S, 2> all, In<T, 2> moments, bool centres)
        : x(&all(n, 0)), first(centres ? T(x[0]) : 0), mean(moments(n, 0)), scale(moments(n, 1)) {}
    YOKE_HOST_DEVICE T of(T value) const { return (value - first - mean) * scale; }
    YOKE_HOST_DEVICE T operator[](Index i) const { return of(x[i]); }
  };

  template <class Lanes>
  YOKE_HOST_DEVICE static void row(const Normal& normal, In<T> w, const S* dy, const S* added, S* dx, bool centres) {
    const Index width = w.size();
    const T offset = centres ? sum_along<Lanes>(width, [=](Index i) { return w[i] * dy[i]; }) / width : 0;
    const T slope = sum_along<Lanes>(width, [=](Index i) { return w[i] * dy[i] * normal[i]; }) / width;
    const auto own = [=](Index i) { return (w[i] * dy[i] - offset - normal[i] * slope) * normal.scale; };
    if (added) for_each_along<Lanes>(width, [=](Index i) { store(dx[i], own(i) + added[i]); });
    if (!added) for_each_along<Lanes>(width, [=](Index i) { store(dx[i], own(i)); });
  }
};

}  // namespace yoke::detail
