#pragma once

#include <memory>
#include <string>
#include <vector>

#include "yoke/runtime/array.hpp"

namespace yoke {

namespace detail::io {
class SampleStream;
}

/// x * scale + shift, applied as each batch is gathered, so that bytes stay bytes in memory.
/// Both lists are empty (no scaling) or have one entry, one per image channel, one per entry of a sample's last axis,
/// or one per value of a sample.
struct Scaling {
  std::vector<double> scale;
  std::vector<double> shift;
};

/// Samples in host memory, or streamed: decoded from image files, read from a file of tokens or expanded from
/// categories as they are needed. Copies share the arrays.
struct Dataset {
  Array features;  ///< [N, features], [N, steps, features] or [N, channels, height, width], in any stored type
  Array targets;   ///< i32 class indices [N] or [N, ...], or f32 or f64 values [N, ...]; none when unlabelled
  Array lengths;   ///< i32 [N] valid steps of each padded sequence; none when all are whole
  Scaling scaling;
  std::vector<std::string> classes;  ///< names by index, when known
  /// Set if the samples are streamed. `features` then has their type and shape, but no rows. A corpus has no `targets`.
  std::shared_ptr<const detail::io::SampleStream> stream;
  /// A promise that nobody writes to the arrays any more, which spares each epoch the search for changes.
  bool constant = false;

  Index size() const;
  /// `count` samples, starting at `first`.
  Dataset slice(Index first, Index count) const;
  /// The same samples with their `features` and `targets` in memory.
  Dataset resident() const;
};

}  // namespace yoke
