#include "yoke/codelets/pool/avg_pool2d.hpp"

#include <algorithm>

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {
namespace {

/// Both passes give each pixel of `to` the sum of a rectangle of `from`, divided by the window's size.
template <auto StretchOf, class T>
void average(CpuContext& context, In<T, 4> from, Out<T, 4> to, Window window) {
  const Index height = to.extent(1), channels = to.extent(3);
  for_each_row(context, to.extent(0) * height, to.extent(2) * channels * window.taps(), [=](Index line) {
    const Index n = line / height;
    const auto i = static_cast<int>(line % height);
    const Stretch rows = StretchOf(window.y, i, from.extent(1));
    for (int j = 0; j < to.extent(2); ++j) {
      const Stretch columns = StretchOf(window.x, j, from.extent(2));
      T* sum = &to(n, i, j, 0);
      std::fill_n(sum, channels, T{});
      for (int row = rows.first; row < rows.last; ++row) {
        for (int column = columns.first; column < columns.last; ++column) {
          const T* term = &from(n, row, column, 0);
#pragma omp simd
          for (Index c = 0; c < channels; ++c) sum[c] += term[c];
        }
      }
      for (Index c = 0; c < channels; ++c) sum[c] /= window.taps();
    }
  });
}

}  // namespace

template <class T>
void AvgPool2dForward<T>::cpu(CpuContext& context, In<T, 4> x, Out<T, 4> y, Window window) {
  average<inputs_under>(context, x, y, window);
}

template <class T>
void AvgPool2dBackward<T>::cpu(CpuContext& context, In<T, 4> dy, Out<T, 4> dx, Window window) {
  average<outputs_over>(context, dy, dx, window);
}

template <class T>
void GlobalAvgPool2dForward<T>::cpu(CpuContext& context, In<T, 3> x, Out<T, 2> y) {
  const Index pixels = x.extent(1), channels = x.extent(2);
  auto* sums = context.workspace<double>(y.size());  // f32 would lose digits over a large image
  for_each_row(context, x.extent(0), pixels * channels, [=](Index n) {
    double* sum = sums + n * channels;
    std::fill_n(sum, channels, 0);
    for (Index pixel = 0; pixel < pixels; ++pixel) {
      const T* term = &x(n, pixel, 0);
#pragma omp simd
      for (Index c = 0; c < channels; ++c) sum[c] += term[c];
    }
    for (Index c = 0; c < channels; ++c) y(n, c) = T(sum[c] / static_cast<double>(pixels));
  });
}

template <class T>
void GlobalAvgPool2dBackward<T>::cpu(CpuContext& context, In<T, 2> dy, Out<T, 3> dx) {
  const Index pixels = dx.extent(1), channels = dx.extent(2);
  for_each_row(context, dx.extent(0), pixels * channels, [=](Index n) {
    for (Index c = 0; c < channels; ++c) dx(n, 0, c) = dy(n, c) / pixels;
    for (Index pixel = 1; pixel < pixels; ++pixel) std::copy_n(&dx(n, 0, 0), channels, &dx(n, pixel, 0));
  });
}

YOKE_INSTANTIATE(AvgPool2dForward);
YOKE_INSTANTIATE(AvgPool2dBackward);
YOKE_INSTANTIATE(GlobalAvgPool2dForward);
YOKE_INSTANTIATE(GlobalAvgPool2dBackward);

}  // namespace yoke::detail
