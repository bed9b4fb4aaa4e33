#pragma once

#include "yoke/codelets/support/random.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// Which elements a dropout layer keeps. Nothing is stored: each pass draws the same numbers again.
struct DropoutMask {
  std::uint64_t seed;
  Index offset;             ///< of the shard in its batch
  std::uint64_t threshold;  ///< the chance of being dropped, in units of 2^-63

  YOKE_HOST_DEVICE Random of(Index step, Index sample) const { return Random(seed).at(step).at(offset + sample); }
  YOKE_HOST_DEVICE bool keeps(const Random& sample, Index element) const {
    return sample.at(element).bits() >> 1 >= threshold;
  }
};

/// y = x * scale where the mask keeps an element, and x * 0 elsewhere. x is [samples, elements].
/// The backward pass is the same call on dy.
template <class T>
struct ApplyDropout {
  static constexpr auto name = "dropout";
  static void cpu(CpuContext&, In<T, 2> x, In<Index> step, Out<T, 2> y, Untimed<DropoutMask> mask, T scale);
  static void cuda(CudaContext&, In<T, 2> x, In<Index> step, Out<T, 2> y, Untimed<DropoutMask> mask, T scale);
};

}  // namespace yoke::detail
