#pragma once

#include "yoke/codelets/support/random.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// Which elements a dropout layer keeps. Nothing is stored: each pass draws the same numbers again.
struct DropoutMask {
  std::uint64_t seed;
  Index offset;             ///< of the shard in its batch
  std::uint64_t threshold;  ///< the chance of being dropped, in units of 2^-63

  /// For a probability `p` of being dropped.
  static DropoutMask with_chance(double p, std::uint64_t seed, Index offset) {
    return {seed, offset, static_cast<std::uint64_t>(p * 0x1p63)};
  }

  YOKE_HOST_DEVICE Random of(Index step, Index sample) const { return Random(seed).at(step).at(offset + sample); }
  YOKE_HOST_DEVICE bool keeps(const Random& sample, Index element) const {
    return sample.at(element).bits() >> 1 >= threshold;
  }
};

/// y = x * scale where the mask keeps an element, and x * 0 elsewhere, plus the optional `added`. x is [samples,
/// elements]. The backward pass is the same call on dy.
template <class S>
struct ApplyDropout {
  using T = Computed<S>;
  static constexpr auto name = "dropout";
  static void cpu(CpuContext&, In<S, 2> x, In<Index> step, In<S> added, Out<S, 2> y, Untimed<DropoutMask> mask,
                  T scale);
  static void cuda(CudaContext&, In<S, 2> x, In<Index> step, In<S> added, Out<S, 2> y, Untimed<DropoutMask> mask,
                   T scale);
};

/// Fills y, which is [samples, elements], from [0, 1) with the numbers that the mask would compare.
template <class T>
struct DrawUniform {
  static constexpr auto name = "uniform";
  static void cpu(CpuContext&, In<Index> step, Out<T, 2> y, Untimed<DropoutMask> mask);
  static void cuda(CudaContext&, In<Index> step, Out<T, 2> y, Untimed<DropoutMask> mask);

  /// Both types get the same 24 bits, which f32 cannot round up to 1.
  YOKE_HOST_DEVICE static T at(const Random& sample, Index element) {
    return static_cast<T>(sample.at(element).bits() >> 40) * T(0x1p-24);
  }
};

}  // namespace yoke::detail
