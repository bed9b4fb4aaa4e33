#include "yoke/codelets/max_pool2d.hpp"

#include <algorithm>
#include <utility>

#include "yoke/codelets/arithmetic.hpp"
#include "yoke/codelets/instantiate.hpp"
#include "yoke/codelets/vectorized.hpp"

namespace yoke::detail {
namespace {

/// Calls `visit(tap, row, column)` for the taps of one window that lie inside the image.
template <class Visit>
void for_each_tap(const Window& window, int out_row, int out_column, Index rows, Index columns, const Visit& visit) {
  for (int r = 0; r < window.y.size; ++r) {
    for (int s = 0; s < window.x.size; ++s) {
      const int row = window.y.input(out_row, r), column = window.x.input(out_column, s);
      if (is_within(row, rows) && is_within(column, columns)) visit(r * window.x.size + s, row, column);
    }
  }
}

}  // namespace

template <class T>
void MaxPool2dForward<T>::cpu(CpuContext& context, In<T, 4> x, Out<T, 4> y, Out<std::int32_t, 4> choice, Window window,
                              bool relu) {
  const Index rows = y.extent(1), channels = y.extent(3);
  for_each_row(context, y.extent(0) * rows, y.extent(2) * channels * window.taps(), [=](Index line) {
    const Index n = line / rows, i = line % rows;
    for (int j = 0; j < y.extent(2); ++j) {
      T* best = &y(n, i, j, 0);
      std::int32_t* chosen = &choice(n, i, j, 0);
      bool is_first = true;
      for_each_tap(window, i, j, x.extent(1), x.extent(2), [&](int tap, int row, int column) {
        const T* value = &x(n, row, column, 0);
        if (std::exchange(is_first, false)) {
#pragma omp simd
          for (Index c = 0; c < channels; ++c) {
            const bool is_cut = relu & (value[c] <= 0);
            best[c] = is_cut ? 0 : value[c];
            chosen[c] = is_cut ? no_choice : tap;
          }
          return;
        }
#pragma omp simd
        for (Index c = 0; c < channels; ++c) {
          const T old = best[c], candidate = value[c];
          const std::int32_t old_tap = chosen[c], wins = -beats(candidate, old);
          chosen[c] = (tap & wins) | (old_tap & ~wins);
          best[c] = wins ? candidate : old;
        }
      });
    }
  });
}

template <class T>
void MaxPool2dBackward<T>::cpu(CpuContext& context, In<T, 4> dy, In<std::int32_t, 4> choice, Out<T, 4> dx,
                               Window window) {
  const Index channels = dy.extent(3), image = dx.size() / dx.extent(0);
  for_each_row(context, dy.extent(0), image, [=](Index n) {
    std::fill_n(&dx(n, 0, 0, 0), image, T{});
    for (int i = 0; i < dy.extent(1); ++i) {
      for (int j = 0; j < dy.extent(2); ++j) {
        const T* gradient = &dy(n, i, j, 0);
        const std::int32_t* chosen = &choice(n, i, j, 0);
        for_each_tap(window, i, j, dx.extent(1), dx.extent(2), [&](int tap, int row, int column) {
          T* sum = &dx(n, row, column, 0);
#pragma omp simd
          for (Index c = 0; c < channels; ++c) {
            const T passed = gradient[c];
            sum[c] += chosen[c] == tap ? passed : 0;
          }
        });
      }
    }
  });
}

YOKE_INSTANTIATE(MaxPool2dForward);
YOKE_INSTANTIATE(MaxPool2dBackward);

}  // namespace yoke::detail
