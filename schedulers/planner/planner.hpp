#pragma once

#include "yoke/schedulers/planner/candidates.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"

namespace yoke::detail {

/// The microseconds that planning may spend on trying plans out.
inline constexpr double training_trial_budget = 900'000, evaluation_trial_budget = 100'000;

/// Chooses how to cut a workload's steps.
///
/// Every candidate is predicted. The first time a workload is seen, those that are close are also run briefly in a
/// sandbox, because no model knows how much the cores slow each other down. A stored measurement overrides a
/// prediction.
class Planner {
 public:
  /// `trial_budget` is in microseconds. Throws InputError if a forced setting cannot be honoured.
  /// Calibration takes its costs from `timer` if there is one, and otherwise from runs in the sandbox.
  Planner(const Workload& workload, Index batch, const PlanSettings& settings, double trial_budget,
          Timer* timer = nullptr);

  const Plan& plan() const { return plan_; }
  /// The plans that were compared, best first.
  const std::vector<Plan>& candidates() const { return candidates_; }
  /// If the plan is automatic and uses cores: the most promising one for each other set of workers.
  const std::vector<Plan>& alternatives() const { return alternatives_; }
  /// Makes the plan's tasks for a full or a shorter batch, with predictions for the scheduler and their data in place.
  Program compile(Execution& execution, Index batch) {
    return compile(execution, scaled_shards(plan_.shards, batch), {});
  }
  /// Likewise for one rank's shards of a batch.
  Program compile(Execution& execution, const Shards& shards, const Partition& partition);

  /// The stored models that the choice rests on.
  struct Record {
    Estimate* step_time;
    std::vector<Estimate*> timings;
    Tuning* tried;

    /// Stores the step time that a run measured. If it was far from `expected`, the next run calibrates anew.
    void correct(double expected, double measured) const;
  };
  Record record();

 private:
  /// Returns the splits, of which only the promising ones become candidates.
  std::vector<BatchSplit> list_candidates(Grain grain, bool is_pinned);
  void add_candidates(Grain grain, const std::vector<BatchSplit>& splits);
  bool layer_grain_could_win();
  bool measure_crowding(double budget);
  void try_whole_step_on_close_kinds(double budget);
  void run_trials(double budget);
  std::optional<double> trial_of(const Plan& plan, double budget);
  void rank_by_measurements();
  void prefer_one_shard();
  void list_alternatives(const std::vector<BatchSplit>& splits);
  void seed(const Program& program, const Cut& cut, const Shards& shards);
  Plan whole_step_on(int kind, Index samples) const;
  Estimate& measurement_of(const Plan& plan);
  double best_time() const;
  double working_time() const;

  const Workload& workload_;
  Index batch_;
  decltype(PlanOptions::place) place_;
  Devices updates_;
  std::optional<Shards> forced_shards_;
  Sandbox sandbox_;
  SandboxTimer sandbox_timer_;
  Calibration calibration_;
  std::uint64_t identity_;  // of the workload, the workers and the scheduler
  Estimate& crowding_;
  Tuning* tried_ = nullptr;
  std::vector<Plan> candidates_, alternatives_;
  Plan plan_;
};

}  // namespace yoke::detail
