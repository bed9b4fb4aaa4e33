#pragma once

#include <functional>

#include "yoke/schedulers/planner/workload.hpp"
#include "yoke/training/feed.hpp"

namespace yoke::detail {

/// One step of running a model without training it, which scores the samples if they have targets.
struct ScoringStep {
  using UseOutputs = std::function<void(const Network&)>;

  /// `use_outputs` may add more operations.
  ScoringStep(Model scored, Feed samples, UseOutputs use_outputs = nullptr);
  ScoringStep(const ScoringStep&) = delete;
  ScoringStep& operator=(const ScoringStep&) = delete;

  /// Valid while this step is.
  Workload workload() const {
    return {model.runtime(), [this](CallGraph& calls) { graph_.record(calls); }};
  }

  Model model;
  Feed feed;
  Tensor step_counter, totals;

 private:
  void build(Graph& graph, const Cutting& cutting) const;

  UseOutputs use_outputs_;
  StepGraph graph_;
};

}  // namespace yoke::detail
