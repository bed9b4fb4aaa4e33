#pragma once

#include "yoke/schedulers/memory/step_calls.hpp"

namespace yoke::detail::memory {

/// A GPU that a step overflows.
struct FullGpu {
  int worker;
  unsigned node;
  std::size_t room;  ///< what the plan may fill
  bool needs_cuda_bodies;
};

/// Which persistent values stay in the GPU, and what that means for each call.
struct Homes {
  /// Where a call runs, if not on one of the full GPUs, which count from zero.
  static constexpr int as_cut = -1,  ///< on the workers of its run, which are others
      cores = -2,                    ///< since no GPU can run it
      staging = -3,                  ///< on a core at the start of the step, since it shrinks a value of the host
      either = -4;                   ///< an update of values of the host, which the scheduler places

  std::vector<int> places;        ///< by call
  std::vector<bool> is_resident;  ///< by value
  std::size_t resident_bytes = 0;
};

/// Keeps persistent values of at most `budget` bytes in the GPU: the smallest, those of `unwieldy` bytes or more, and
/// then those that a step needs first, since their gradients come last. Weights and their optimiser state have the same
/// home. With several GPUs, all have theirs on the host.
Homes choose_homes(const StepCalls& step, const Cut& cut, std::span<const FullGpu> gpus, bool has_cores,
                   std::size_t unwieldy, std::size_t budget);

}  // namespace yoke::detail::memory
