#pragma once

#include "yoke/runtime/trace/trace.hpp"
#include "yoke/schedulers/planner/planner.hpp"
#include "yoke/training/training_step.hpp"

namespace yoke::detail {

/// Random samples that suit a model: a few whole batches.
Dataset random_batches(const Architecture& architecture, Index batch);

/// A training's full-sized step, planned as a Trainer would, and repeated without epochs in order to watch it.
class DryRun {
 public:
  DryRun(const Model& model, const Dataset& data, const TrainOptions& options);

  /// Runs the first steps, which make library objects and capture graphs. Returns the microseconds of the last.
  double warm_up();
  /// Runs steps and returns their microseconds.
  double run(Index steps);
  /// The steps that last about `duration` microseconds and fill whole tasks; at least two tasks' worth.
  Index steps_lasting(double duration, double step_time) const;

  const Plan& plan() const { return plan_; }
  const Program& program() const { return program_; }
  Placement placement() const { return execution_.placement(); }

 private:
  TrainingStep step_;
  Execution execution_;
  Plan plan_;
  Program program_;
};

}  // namespace yoke::detail
