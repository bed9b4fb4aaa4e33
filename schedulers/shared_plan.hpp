#pragma once

#include <map>

#include "yoke/runtime/execution.hpp"
#include "yoke/schedulers/workload.hpp"

namespace yoke::detail {

/// One plan, calibrated and chosen once, for many workloads of one shape that run at the same time.
///
/// Where a step is one task, that task may run on any worker, so that the scheduler can even out the workloads.
class SharedPlan {
 public:
  /// `remainder` is the size of a short last batch, or zero. Leaves what `example` only reads on the plan's devices.
  SharedPlan(const Workload& example, Index batch, Index remainder, const PlanOptions& options, double trial_budget);
  SharedPlan(const SharedPlan&) = delete;
  SharedPlan& operator=(const SharedPlan&) = delete;

  const Plan& plan() const { return plan_; }
  /// The memory that each workload needs for itself.
  std::size_t own_bytes() const { return own_bytes_; }
  /// The tasks of a step of the full or the short batch. They must not outlive this plan.
  Program compile(const Workload& workload, Execution& execution, Index batch);

 private:
  struct FreeTask {
    std::vector<int> workers;
    /// For each kind of worker. Streams and cores slow each other down, which must not reach the stored models.
    std::vector<Estimate> crowded_times;
  };

  Plan plan_;
  std::size_t own_bytes_ = 0;
  std::map<Index, FreeTask> free_tasks_;  // by batch
};

}  // namespace yoke::detail
