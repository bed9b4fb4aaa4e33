#pragma once

#include <map>

#include "yoke/runtime/execution.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"
#include "yoke/schedulers/planner/workload.hpp"

namespace yoke::detail {

/// A workload's place among those that run at the same time.
struct Lane {
  int number;                                 ///< small, and no other's
  const std::atomic<double>* stream_sharers;  ///< as a Task's
};

/// The cores among `allowed`, and one of each GPU's streams, which consecutive `lane`s take in turn.
std::vector<int> with_one_stream(const std::vector<Worker>& workers, const std::vector<int>& allowed, int lane);

/// One plan, calibrated and chosen once, for many workloads of one shape that run at the same time.
///
/// Where a step is one task, that task may run on any device, so that the scheduler can even out the workloads. It
/// keeps to one stream of each GPU, since every stream would capture CUDA graphs of its own.
class SharedPlan {
 public:
  /// `remainder` is the size of a short last batch, or zero. Leaves what `example` only reads on the plan's devices.
  SharedPlan(const Workload& example, Index batch, Index remainder, const PlanSettings& settings, double trial_budget);
  SharedPlan(const SharedPlan&) = delete;
  SharedPlan& operator=(const SharedPlan&) = delete;

  const Plan& plan() const { return plan_; }
  /// The memory that each workload needs for itself.
  std::size_t own_bytes() const { return own_bytes_; }
  /// The GPU streams that have room for a step that is one task; zero if it is several.
  int streams() const { return streams_; }
  /// The tasks of a step of the full or the short batch. They must not outlive this plan.
  Program compile(const Workload& workload, Execution& execution, Index batch, Lane lane);

 private:
  struct FreeTask {
    std::vector<int> workers;
    /// For each kind of worker. Streams and cores slow each other down, which must not reach the stored models.
    std::vector<Estimate> crowded_times;
  };

  Index batch_;
  Plan plan_;
  std::size_t own_bytes_ = 0;
  int streams_ = 0;
  std::map<Index, FreeTask> free_tasks_;  // by batch
};

}  // namespace yoke::detail
