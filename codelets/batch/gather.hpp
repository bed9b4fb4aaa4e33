#pragma once

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/codelets/support/random.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// Which samples a shard holds at each step. It follows from the step's number alone, so the host writes nothing
/// between steps or epochs, and a run can resume anywhere.
struct BatchOrder {
  Index samples, batch, shard_offset;
  std::uint64_t seed;
  bool shuffle;

  bool operator==(const BatchOrder&) const = default;

  /// Counting on past the end of the batch leads into the steps that follow.
  YOKE_HOST_DEVICE Index sample(Index step, Index in_shard) const {
    Index in_batch = shard_offset + in_shard;
    if (in_batch >= batch) step += in_batch / batch, in_batch %= batch;
    const Index steps_per_epoch = divide_up(samples, batch);
    // Calibration runs full batches at any step, so this wraps.
    const Index position = (step % steps_per_epoch * batch + in_batch) % samples;
    return shuffle ? Random(seed).at(for_shuffling).at(step / steps_per_epoch).permute(position, samples) : position;
  }
};

/// x[n] = features[sample n] * scale + shift, converted from the stored type and with `channels` moved last.
/// `scale` and `shift` have one entry, or one for each value of x[n].
template <class T>
struct GatherFeatures {
  static constexpr auto name = "gather_features";
  static void cpu(CpuContext&, Untimed<In<void>> features, In<T> scale, In<T> shift, In<Index> step, Out<T, 2> x,
                  int channels, Untimed<BatchOrder> order);
  static void cuda(CudaContext&, Untimed<In<void>> features, In<T> scale, In<T> shift, In<Index> step, Out<T, 2> x,
                   int channels, Untimed<BatchOrder> order);
};

/// y[n] = table[sample n], for labels, targets and lengths.
template <class T>
struct GatherRows {
  static constexpr auto name = "gather_rows";
  static void cpu(CpuContext&, Untimed<In<T>> table, In<Index> step, Out<T, 2> y, Untimed<BatchOrder> order);
  static void cuda(CudaContext&, Untimed<In<T>> table, In<Index> step, Out<T, 2> y, Untimed<BatchOrder> order);
};

/// table[step % rows] = y, which keeps every batch's outputs on the device until the last.
template <class T>
struct KeepBatch {
  static constexpr auto name = "keep_batch";
  static void cpu(CpuContext&, In<T> y, In<Index> step, Untimed<InOut<T, 2>> table);
  static void cuda(CudaContext&, In<T> y, In<Index> step, Untimed<InOut<T, 2>> table);
};

}  // namespace yoke::detail
