#pragma once

#include "yoke/schedulers/planner/workload.hpp"
#include "yoke/training/feed.hpp"
#include "yoke/training/updater.hpp"

namespace yoke::detail {

/// One step of training, from gathering a batch to updating the weights, and the state that it works on.
struct TrainingStep {
  TrainingStep(const Model& trained, const Dataset& data, const TrainOptions& chosen, bool may_stream = false);
  /// On samples that other trainings may read too.
  TrainingStep(Model trained, Feed samples, TrainOptions chosen);
  TrainingStep(const TrainingStep&) = delete;
  TrainingStep& operator=(const TrainingStep&) = delete;

  void record(CallGraph& calls) const { graph_.record(calls); }
  /// Valid while this step is.
  Workload workload() const {
    return {model.runtime(), [this](CallGraph& calls) { record(calls); }};
  }

  Model model;
  TrainOptions options;
  Updater updater;
  Feed feed;
  Tensor step_counter, totals;

 private:
  void build(Graph& graph, const Cutting& cutting) const;

  StepGraph graph_;
};

}  // namespace yoke::detail
