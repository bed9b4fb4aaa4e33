#pragma once

#include <optional>
#include <string>
#include <vector>

#include "yoke/schedulers/planner/partition.hpp"
#include "yoke/schedulers/planner/planner.hpp"

namespace yoke::detail {

/// Plans a workload whose batches are spread over all ranks. Every rank makes one at the same point.
///
/// Rank 0 sizes the shares from the speeds that the ranks report, and each rank's own Planner cuts its share. Since
/// no model knows the network, a short step is then tried, and left to the fastest rank if that is quicker alone.
class RankPlanner {
 public:
  /// Throws InputError if rank 0's forced shards cannot be honoured.
  RankPlanner(const Workload& workload, Index batch, PlanSettings settings, double trial_budget);

  /// The same on every rank.
  const Plan& plan() const { return candidates_.front(); }
  const std::vector<Plan>& candidates() const { return candidates_; }
  /// This rank's tasks and messages for a full or a shorter batch. There are none if another rank has all the samples.
  Program compile(Execution& execution, Index batch);

 private:
  void plan_by_speed();
  std::vector<RankSpeed> gather_speeds(Calibration& calibration) const;
  /// Lets each rank plan its share, with a value of YOKE_SHARDS, and joins the results.
  Plan plan_shares(Index own_samples, const std::string& own_setting, std::optional<Planner>& planner) const;
  double try_out(const Plan& plan, Sandbox& sandbox, Calibration& calibration) const;

  const Workload& workload_;
  Index batch_;
  PlanSettings settings_;
  double trial_budget_;
  std::vector<Plan> candidates_;
  std::optional<Planner> shared_, alone_;
  Planner* chosen_ = nullptr;
};

}  // namespace yoke::detail
