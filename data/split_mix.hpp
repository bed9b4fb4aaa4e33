#pragma once

#include <cstdint>

#include "yoke/codelets/support/random.hpp"

namespace yoke::detail::io {

/// SplitMix64. Unlike the standard distributions, it gives the same numbers with every standard library.
class SplitMix {
 public:
  explicit SplitMix(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() { return Random(state_ += 0x9e3779b97f4a7c15).bits(); }
  std::uint64_t below(std::uint64_t bound) { return next() % bound; }
  /// Uniform in [-1, 1).
  float symmetric() { return static_cast<float>(next() >> 40) * 0x1p-23F - 1; }

 private:
  std::uint64_t state_;
};

}  // namespace yoke::detail::io
