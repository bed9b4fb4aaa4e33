#pragma once

#include <functional>

#include "yoke/layers/recorder.hpp"
#include "yoke/schedulers/planner/workload.hpp"
#include "yoke/training/feed.hpp"

namespace yoke::detail {

/// One step of running a model without training it, which scores the samples if they have targets.
struct ScoringStep {
  ScoringStep(Model scored, Feed samples);
  ScoringStep(const ScoringStep&) = delete;
  ScoringStep& operator=(const ScoringStep&) = delete;

  /// `after_shard` may record more for each shard, from the outputs of the layers before the loss.
  void record(CallGraph& graph,
              const std::function<void(Recorder&, const Tensor& logits)>& after_shard = nullptr) const;
  /// Valid while this step is.
  Workload workload() const {
    return {model.runtime(), [this](CallGraph& graph) { record(graph); }};
  }

  Model model;
  Feed feed;
  Tensor step_counter, totals;
};

}  // namespace yoke::detail
