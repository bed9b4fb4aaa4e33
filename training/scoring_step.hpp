#pragma once

#include "yoke/schedulers/workload.hpp"
#include "yoke/training/feed.hpp"

namespace yoke::detail {

/// One step of scoring a model on labelled samples. Unlike an Evaluator's, it keeps no outputs.
struct ScoringStep {
  ScoringStep(Model scored, Feed samples);
  ScoringStep(const ScoringStep&) = delete;
  ScoringStep& operator=(const ScoringStep&) = delete;

  void record(Graph& graph) const;
  /// Valid while this step is.
  Workload workload() const {
    return {model.runtime(), [this](Graph& graph) { record(graph); }};
  }

  Model model;
  Feed feed;
  Tensor step_counter, totals;
};

}  // namespace yoke::detail
