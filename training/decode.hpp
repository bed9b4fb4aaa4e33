#pragma once

#include <array>
#include <cstdint>

#include "yoke/codelets/batch/augment.hpp"
#include "yoke/data/dataset.hpp"

namespace yoke::detail {

/// Samples that no device holds as a whole, and how steps take them.
struct SampleSource {
  Dataset data;
  Shape sample;  ///< in the model's terms
  BatchOrder order;
  Jitter jitter;

  Index sample_bytes() const { return sample.size() * static_cast<Index>(size_of(data.features.dtype())); }
  /// Writes the sample that has this place in a step's batch: decoded, resized and augmented, in its stored type.
  void decode(Index step, Index in_batch, std::uint8_t* to) const;
  /// Measures the microseconds that one core takes for a sample.
  double time_sample() const;
};

/// The places in a batch that this rank trains on, each from the first to the end.
struct OwnSamples {
  std::array<Index, 2> of_full_batch, of_short_batch;
};

/// Consecutive rows of all steps' batches, laid end to end. Only those of the steps in [first_step, last_step) matter.
struct SourceRows {
  const SampleSource* source;
  Index first_row, first_step, last_step;
  OwnSamples own;
};

/// y[n] = the bytes of row n. Rows that no step will read are left as they are.
/// This is host code on either device, so each call must be a new task, which no CUDA graph replays.
struct DecodeSamples {
  static constexpr auto name = "decode_samples";
  static void cpu(CpuContext&, Out<std::uint8_t, 2> y, Untimed<SourceRows> rows);
  static void cuda(CudaContext&, Out<std::uint8_t, 2> y, Untimed<SourceRows> rows);
};

}  // namespace yoke::detail
