#pragma once

#include "yoke/codelets/norm/batch_norm_formulas.hpp"
#include "yoke/runtime/context.hpp"

// The three ways in which each device applies batch norm's formulas.
namespace yoke::detail::batch_norm {

/// The rows of x that are taken together: one, or those under a pool. Where an image's edge cuts the pool short, it
/// gives no output, and its missing taps repeat a row.
struct Cell {
  Index first, output;
  int right = 0, below = 0;  ///< how many rows further on those neighbours are

  YOKE_HOST_DEVICE int distance(int tap) const { return (tap & 1 ? right : 0) + (tap & 2 ? below : 0); }
  Index row(int tap) const { return first + distance(tap); }
  YOKE_HOST_DEVICE bool has(int tap) const { return (!(tap & 1) || right) && (!(tap & 2) || below); }
};

/// A 2x2 max pool over images of this size, or none.
struct Pools {
  static constexpr int taps = 4;

  int rows = 0, columns = 0;

  explicit operator bool() const { return rows != 0; }
  YOKE_HOST_DEVICE int down() const { return (rows + 1) / 2; }
  YOKE_HOST_DEVICE int across() const { return (columns + 1) / 2; }
  Index cells(Index pixels) const { return *this ? pixels / rows / columns * down() * across() : pixels; }
  YOKE_HOST_DEVICE Cell cell(Index number) const {
    const Index line = number / across(), sample = line / down();
    const auto i = static_cast<int>(line - sample * down()), j = static_cast<int>(number - line * across());
    const bool has_right = 2 * j + 1 < columns, has_below = 2 * i + 1 < rows;
    return {(sample * rows + 2 * i) * columns + 2 * j,
            has_right && has_below ? (sample * (rows / 2) + i) * (columns / 2) + j : 0, has_right,
            has_below ? columns : 0};
  }
};

template <class S>
struct Arrays {
  In<S, 2> x;
  const S* dy = nullptr;  ///< if the formula reads it
  S* out = nullptr;
  Pools pools;
};

/// out = formula.value(x, dy). With pools, each one's dy goes to the x that it chose, and the others get zero.
template <class S, class Formula>
void map_channels(CpuContext&, const Formula&, const Arrays<S>&);
template <class S, class Formula>
void map_channels(CudaContext&, const Formula&, const Arrays<S>&);

/// Sums formula.terms(x, dy) down each channel, for formula.finish. With pools, out = the x that each one chose.
template <class S, class Formula>
void sum_channels(CpuContext&, const Formula&, const Arrays<S>&);
template <class S, class Formula>
void sum_channels(CudaContext&, const Formula&, const Arrays<S>&);

template <class Formula>
void for_each_channel(CpuContext&, Index channels, const Formula&);
template <class Formula>
void for_each_channel(CudaContext&, Index channels, const Formula&);

#define YOKE_INSTANTIATE_BATCH_NORM_PASSES(WorkerContext, S)                                         \
  template void sum_channels(WorkerContext&, const Moments<S>&, const Arrays<S>&);                   \
  template void map_channels(WorkerContext&, const Normalise<Computed<S>>&, const Arrays<S>&);       \
  template void map_channels(WorkerContext&, const NormaliseAndAdd<Computed<S>>&, const Arrays<S>&); \
  template void sum_channels(WorkerContext&, const Gradients<Computed<S>>&, const Arrays<S>&);       \
  template void map_channels(WorkerContext&, const InputGradient<Computed<S>>&, const Arrays<S>&)

#define YOKE_INSTANTIATE_BATCH_NORM(WorkerContext)                             \
  YOKE_INSTANTIATE_BATCH_NORM_PASSES(WorkerContext, BFloat16);                 \
  YOKE_INSTANTIATE_BATCH_NORM_PASSES(WorkerContext, float);                    \
  YOKE_INSTANTIATE_BATCH_NORM_PASSES(WorkerContext, double);                   \
  template void for_each_channel(WorkerContext&, Index, const Recentre&);      \
  template void for_each_channel(WorkerContext&, Index, const Track<float>&);  \
  template void for_each_channel(WorkerContext&, Index, const Track<double>&); \
  template void for_each_channel(WorkerContext&, Index, const Recall<float>&); \
  template void for_each_channel(WorkerContext&, Index, const Recall<double>&)

}  // namespace yoke::detail::batch_norm
