#pragma once

#include "yoke/runtime/execution.hpp"
#include "yoke/training/staged_batch.hpp"

namespace yoke::detail {

/// A model's two passes over one batch, as in training, with every gradient kept. It needs no planner.
class Backpropagation {
 public:
  /// Differentiates the sum of `dy` times the outputs or, without `dy`, the mean loss. `shards` are sizes. If
  /// `worker` is given, it gets every task that it has the bodies for.
  Backpropagation(const Model& model, const Batch& batch, const std::vector<Array>& dy, Grain grain,
                  std::vector<Index> shards = {}, std::optional<int> worker = {});

  /// A sum and that of its terms' magnitudes, which bounds its rounding.
  struct Total {
    double value, magnitude;
  };
  /// Runs the forward pass alone, with the model's weights of this moment, and returns what is differentiated.
  Total forward(const Batch& batch);
  /// Runs both passes. The gradients have the names of the parameters and of the model's floating-point inputs.
  StateDict gradients(const Batch& batch);
  /// Those of the last run.
  std::vector<Array> outputs() const;
  const Program& program() const { return both_passes_; }
  Execution& execution() { return execution_; }

 private:
  Program compile(Grain grain, const std::vector<Index>& shards, bool differentiates);
  void build(Graph& graph, const Cutting& cutting, bool differentiates);
  void run(const Program& program, const Batch& batch);

  Model model_;
  Shape output_;
  StagedBatch staged_;
  std::vector<Array> dy_;
  std::optional<int> worker_;
  Tensor score_;
  std::vector<Tensor> outputs_;
  TensorSources gradients_;
  Execution execution_;
  Program forward_pass_, both_passes_;
};

}  // namespace yoke::detail
