#pragma once

#include <optional>

#include "yoke/schedulers/planner/plan_watch.hpp"
#include "yoke/training/batch_stream.hpp"
#include "yoke/training/feed.hpp"

namespace yoke::detail {

/// Plans a step once, and runs it over a feed's batches, the short last one included.
class EpochRunner {
 public:
  enum class Mode {
    fixed,
    adaptive,      ///< an automatic plan may be replaced during the run
    across_ranks,  ///< every rank makes one, and they must run the same steps
  };

  /// `trial_budget` is the microseconds that the planner may spend on trying plans that it has not seen.
  EpochRunner(const Workload& workload, const Feed& feed, const PlanOptions& options, double trial_budget,
              Mode mode = Mode::fixed);
  EpochRunner(const EpochRunner&) = delete;
  EpochRunner& operator=(const EpochRunner&) = delete;
  /// Corrects the stored models if the steps were far from what was expected.
  ~EpochRunner();

  /// Runs the steps of an epoch from `first` up to `last`, and returns where it ended. `go_on(step)` is asked before
  /// each submission, with the position that submitting has reached; once it says no, only what is in flight is
  /// finished.
  Index run(Index epoch, Index first, Index last, const std::function<bool(Index step)>& go_on = nullptr);

  const Plan& plan() const { return plan_; }
  const std::vector<Plan>& candidates() const { return candidates_; }
  Placement placement() const { return execution_.placement(); }

 private:
  /// `first` counts over all epochs.
  void submit(const Program& program, Index first, Index count);
  template <class AnyPlanner>
  void adopt(AnyPlanner& planner);
  void plan_again();

  Workload workload_;
  PlanSettings settings_;
  Index batch_, remainder_;
  PlanWatch watch_;
  Execution execution_;
  Index full_steps_, steps_per_epoch_;
  Plan plan_;
  std::vector<Plan> candidates_;
  Planner::Record record_{};
  Program full_, short_;
  std::optional<BatchStream> stream_;
  int cold_steps_ = Program::cold_steps;
  double best_step_time_ = INFINITY;
};

}  // namespace yoke::detail
