#pragma once

#include "yoke/schedulers/memory/step_time.hpp"

namespace yoke::detail {

/// Decides, for a cut that overflows a GPU, what stays there, what is computed twice and what travels.
///
/// It tries several shares of the GPU for weights and optimiser state, fits the rest of the step into what each leaves,
/// and takes the one that is predicted to be fastest.
class MemoryPlan {
 public:
  /// The arguments must outlive it. `updates` says where the host's state may be updated.
  MemoryPlan(const Workload& workload, const Cut& cut, Calibration& calibration, Devices updates);

  /// Infinite if the host's memory is too small.
  double step_us() const { return step_us_; }
  const Plan::Memory& summary() const { return summary_; }
  /// The step's tasks. Throws Error, with the sizes, if the host's memory is too small.
  Cut cut() const;

 private:
  const Workload& workload_;
  memory::Problem problem_;
  memory::Solution solution_;
  memory::StepTime time_{};
  double step_us_ = INFINITY;
  Plan::Memory summary_{};
};

}  // namespace yoke::detail
