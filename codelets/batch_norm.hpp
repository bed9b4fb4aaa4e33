#pragma once

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

// x is [rows, channels], with a row for each pixel of each sample. A shard's `share` is its fraction of the batch.
namespace yoke::detail {

/// mean = share * this shard's mean, and variance = share * this shard's biased variance, in one pass over x.
template <class T>
struct BatchNormMoments {
  static constexpr auto name = "batch_norm_moments";
  static void cpu(CpuContext&, In<T, 2> x, Out<double> mean, Out<double> variance, double share);
  static void cuda(CudaContext&, In<T, 2> x, Out<double> mean, Out<double> variance, double share);
};

/// Moves a shard's part of the variance from its own mean to the batch's. Summing raw squares instead would save one
/// exchange between shards, but loses the variance when the mean is large.
struct BatchNormRecentre {
  static constexpr auto name = "batch_norm_recentre";
  static void cpu(CpuContext&, In<double> own_mean, In<double> own_variance, In<double> mean, Out<double> variance,
                  double share);
  static void cuda(CudaContext&, In<double> own_mean, In<double> own_variance, In<double> mean, Out<double> variance,
                   double share);
};

/// Moves the running statistics towards those of a batch with `count` values per channel. One value has no unbiased
/// variance, so it leaves `running_variance` alone.
template <class T>
struct BatchNormTrack {
  static constexpr auto name = "batch_norm_track";
  static void cpu(CpuContext&, In<double> mean, In<double> variance, InOut<T> running_mean, InOut<T> running_variance,
                  InOut<Index> batches, double momentum, double count);
  static void cuda(CudaContext&, In<double> mean, In<double> variance, InOut<T> running_mean, InOut<T> running_variance,
                   InOut<Index> batches, double momentum, double count);
};

/// The running statistics in f64, to stand in for a batch's outside training.
template <class T>
struct BatchNormRecall {
  static constexpr auto name = "batch_norm_recall";
  static void cpu(CpuContext&, In<T> running_mean, In<T> running_variance, Out<double> mean, Out<double> variance);
  static void cuda(CudaContext&, In<T> running_mean, In<T> running_variance, Out<double> mean, Out<double> variance);
};

/// y = w * normal + b with normal = (x - mean) / sqrt(variance + eps), and then a ReLU if `relu` is set.
template <class T>
struct BatchNormForward {
  static constexpr auto name = "batch_norm_forward";
  static void cpu(CpuContext&, In<T, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b, Out<T, 2> y,
                  double eps, bool relu);
  static void cuda(CudaContext&, In<T, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b, Out<T, 2> y,
                   double eps, bool relu);
};

/// dw = the sum of dy * normal and db = the sum of dy, over this shard. `sums` holds both again, in f64.
/// The ReLU's mask is recomputed from x, which is cheaper than reading y.
template <class T>
struct BatchNormGradients {
  static constexpr auto name = "batch_norm_gradients";
  static void cpu(CpuContext&, In<T, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b, In<T, 2> dy,
                  Out<T> dw, Out<T> db, Out<double, 2> sums, double eps, bool relu);
  static void cuda(CudaContext&, In<T, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b, In<T, 2> dy,
                   Out<T> dw, Out<T> db, Out<double, 2> sums, double eps, bool relu);
};

/// dx = w / sqrt(variance + eps) * (dy - (normal * sums[0] + sums[1]) / count), with the whole batch's `sums` and
/// `count`. Without `sums` the statistics are constants.
template <class T>
struct BatchNormBackward {
  static constexpr auto name = "batch_norm_backward";
  static void cpu(CpuContext&, In<T, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b, In<T, 2> dy,
                  In<double, 2> sums, Out<T, 2> dx, double count, double eps, bool relu);
  static void cuda(CudaContext&, In<T, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b, In<T, 2> dy,
                   In<double, 2> sums, Out<T, 2> dx, double count, double eps, bool relu);
};

}  // namespace yoke::detail
