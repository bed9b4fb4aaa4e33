#pragma once

#include "yoke/schedulers/memory/residency.hpp"

namespace yoke::detail::memory {

/// A residency with its addresses and sizes.
struct GpuLayout {
  GpuLayout(const StepCalls& step, Residency planned);

  Residency residency;
  std::vector<std::size_t> offsets;  ///< in the arena, of each version that does not travel
  std::size_t arena_bytes = 0;
  std::size_t transit_bytes = 0;  ///< the most that travelling values take in the GPU at once
  std::size_t parked_bytes = 0;   ///< the most that those which are not shared take on the host
};

}  // namespace yoke::detail::memory
