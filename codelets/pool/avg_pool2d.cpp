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

YOKE_INSTANTIATE(AvgPool2dForward);
YOKE_INSTANTIATE(AvgPool2dBackward);

}  // namespace yoke::detail
