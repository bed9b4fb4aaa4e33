#pragma once

#include <cstdint>

#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// A counter-based generator: a number depends only on the keys that led to it, never on the device or the order of
/// use. For example `Random(seed).at(step).at(sample).at(element).uniform()`.
class Random {
 public:
  YOKE_HOST_DEVICE explicit Random(std::uint64_t seed) : state_(mix(seed)) {}

  /// An independent generator for each key.
  YOKE_HOST_DEVICE Random at(std::uint64_t key) const { return Random(state_ + (key + 1) * 0x9e3779b97f4a7c15); }
  YOKE_HOST_DEVICE std::uint64_t bits() const { return state_; }
  /// In [0, 1).
  YOKE_HOST_DEVICE double uniform() const { return static_cast<double>(state_ >> 11) * 0x1p-53; }

  /// Where a random permutation of [0, count) sends `position`: a Feistel network on the next power of four, applied
  /// until the result is in range.
  YOKE_HOST_DEVICE Index permute(Index position, Index count) const {
    int half_bits = 1;
    while (Index{1} << (2 * half_bits) < count) ++half_bits;
    const std::uint64_t mask = (std::uint64_t{1} << half_bits) - 1;
    do {
      std::uint64_t left = position >> half_bits, right = position & mask;
      for (std::uint64_t round = 0; round < 8; ++round) {
        const std::uint64_t mixed = left ^ (at(right << 3 | round).bits() & mask);
        left = right;
        right = mixed;
      }
      position = static_cast<Index>(left << half_bits | right);
    } while (position >= count);
    return position;
  }

 private:
  /// The finaliser of SplitMix64.
  YOKE_HOST_DEVICE static std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  std::uint64_t state_;
};

/// What a seed's numbers are for, so that one use never repeats another's.
enum RandomUse : std::uint64_t { for_weights, for_shuffling, for_layers, for_augmentation };

}  // namespace yoke::detail
