#pragma once

#include "yoke/schedulers/cost/calibration.hpp"
#include "yoke/schedulers/memory/gpu_layout.hpp"

namespace yoke::detail::memory {

/// A step that overflows some GPUs, and what its calls cost. The cut and the engine must outlive it.
struct Problem {
  /// Throws InputError if `updates` asks for cores and there are none.
  Problem(const Workload& workload, const Cut& overflowing, Calibration& calibration, Devices updates);

  double to_gpu_us(int gpu, std::size_t bytes) const;
  double to_host_us(int gpu, std::size_t bytes) const;
  double link_us_per_byte(int gpu) const;
  /// The bytes of the persistent values that a call writes.
  std::size_t state_bytes(int call) const;

  const Cut& cut;
  StepCalls step;
  std::vector<FullGpu> gpus;
  std::vector<int> cores;
  bool updates_on_cores, updates_on_gpus;
  std::vector<std::vector<double>> gpu_us;  ///< by GPU and call
  std::vector<double> host_us;              ///< by call: on a core, or on its run's workers if none is a full GPU
};

/// One way of running it.
struct Solution {
  Homes homes;
  std::vector<GpuLayout> layouts;  ///< by GPU

  /// What is left of a GPU for the values that come and go, and for the updates that visit it.
  std::size_t pool_bytes(const Problem& problem, int gpu) const;
  /// Whether an update of the host's state may run on a GPU. It needs room to arrive while another leaves.
  bool may_visit(const Problem& problem, int gpu, int call) const;
};

}  // namespace yoke::detail::memory
