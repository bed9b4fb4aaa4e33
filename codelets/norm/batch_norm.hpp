#pragma once

#include "yoke/codelets/norm/batch_norm_passes.hpp"

// x is [rows, channels], with a row for each pixel of each sample, and is stored as `S`. A shard's `share` is its
// fraction of the batch.
//
// Normalising keeps or reverses the order of a channel's values, as the sign of its weight says. So a max pool that
// follows can choose its inputs before the statistics are known, and only those need to be normalised.
namespace yoke::detail {

/// mean = share * this shard's mean, and variance = share * this shard's biased variance, in one pass over x.
/// With `pools`, the same pass copies each pool's choice to `chosen`.
template <class S>
struct BatchNormMoments {
  using T = Computed<S>;
  static constexpr auto name = "batch_norm_moments";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<S, 2> x, In<T> w, Out<double> mean, Out<double> variance, Out<S> chosen,
                   double share, batch_norm::Pools pools) {
    sum_channels<S>(context, batch_norm::Moments<S>{x, w, mean, variance, share}, {x, nullptr, chosen.data, pools});
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// Moves a shard's part of the variance from its own mean to the batch's. Summing raw squares instead would save one
/// exchange between shards, but loses the variance when the mean is large.
struct BatchNormRecentre {
  static constexpr auto name = "batch_norm_recentre";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<double> own_mean, In<double> own_variance, In<double> mean,
                   Out<double> variance, double share) {
    for_each_channel(context, mean.size(), batch_norm::Recentre{own_mean, own_variance, mean, variance, share});
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// Moves the running statistics towards those of a batch with `count` values per channel. One value has no unbiased
/// variance, so it leaves `running_variance` alone.
template <class T>
struct BatchNormTrack {
  static constexpr auto name = "batch_norm_track";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<double> mean, In<double> variance, InOut<T> running_mean,
                   InOut<T> running_variance, InOut<Index> batches, double momentum, double count) {
    for_each_channel(context, mean.size(),
                     batch_norm::Track<T>{mean, variance, running_mean, running_variance, batches, momentum, count});
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// The running statistics in f64, to stand in for a batch's outside training.
template <class T>
struct BatchNormRecall {
  static constexpr auto name = "batch_norm_recall";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<T> running_mean, In<T> running_variance, Out<double> mean,
                   Out<double> variance) {
    for_each_channel(context, mean.size(), batch_norm::Recall<T>{running_mean, running_variance, mean, variance});
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// y = w * normal + b + added within the bounds, with normal = (x - mean) / sqrt(variance + eps). `added` is optional.
template <class S>
struct BatchNormForward {
  using T = Computed<S>;
  static constexpr auto name = "batch_norm_forward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<S, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b,
                   In<S> added, Out<S> y, double eps, Untimed<batch_norm::Bounds> bounds) {
    const batch_norm::Normalise<T> normalise(mean, variance, w, b, eps, bounds.value);
    if (added) return map_channels<S>(context, batch_norm::NormaliseAndAdd<T>{normalise}, {x, added.data, y.data});
    map_channels<S>(context, normalise, {x, nullptr, y.data});
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// dw = the sum of dy * normal and db = the sum of dy, over this shard. `sums` holds both again, in f64.
/// The bounds' mask is recomputed from x, which is cheaper than reading y.
template <class S>
struct BatchNormGradients {
  using T = Computed<S>;
  static constexpr auto name = "batch_norm_gradients";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<S, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b, In<S> dy,
                   Out<T> dw, Out<T> db, Out<double, 2> sums, double eps, Untimed<batch_norm::Bounds> bounds) {
    sum_channels<S>(context, batch_norm::Gradients<T>{{mean, variance, w, b, eps, bounds.value}, dw, db, sums},
                    {x, dy.data});
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// dx = w / sqrt(variance + eps) * (dy - (normal * sums[0] + sums[1]) / count), with the whole batch's `sums` and
/// `count`. Without `sums` the statistics are constants. With `pools`, dy has a row for each pool.
template <class S>
struct BatchNormBackward {
  using T = Computed<S>;
  static constexpr auto name = "batch_norm_backward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<S, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b, In<S> dy,
                   In<double, 2> sums, Out<S> dx, double count, double eps, Untimed<batch_norm::Bounds> bounds,
                   batch_norm::Pools pools) {
    map_channels<S>(context, batch_norm::InputGradient<T>{{mean, variance, w, b, eps, bounds.value}, sums, 1 / count},
                    {x, dy.data, dx.data, pools});
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

}  // namespace yoke::detail
