#pragma once

#include <string>
#include <vector>

#include "yoke/runtime/array.hpp"

namespace yoke {

/// x * scale + shift, applied as each batch is gathered, so that bytes stay bytes in memory.
/// Both lists are empty (no scaling) or have one entry, one per image channel, one per entry of a sample's last axis,
/// or one per value of a sample.
struct Scaling {
  std::vector<double> scale;
  std::vector<double> shift;
};

/// Samples in host memory. Copies share the arrays.
struct Dataset {
  Array features;  ///< [N, features], [N, steps, features] or [N, channels, height, width], in any stored type
  Array targets;   ///< i32 [N] class indices, or f32 or f64 [N, outputs]; none when unlabelled
  Array lengths;   ///< i32 [N] valid steps of each padded sequence; none when all are whole
  Scaling scaling;
  std::vector<std::string> classes;  ///< names by index, when known

  Index size() const { return features ? features.shape()[0] : 0; }
  /// `count` samples, starting at `first`.
  Dataset slice(Index first, Index count) const;
};

}  // namespace yoke
