#pragma once

#include <map>

#include "yoke/graph/passes/optimize.hpp"
#include "yoke/layers/model.hpp"
#include "yoke/layers/network.hpp"
#include "yoke/schedulers/plan.hpp"

namespace yoke::detail {

/// One batch in a graph.
struct BatchValues {
  std::vector<Value> inputs;
  Value targets;

  /// With the graph's lengths too.
  std::vector<Value> all() const {
    std::vector<Value> values = inputs;
    values.insert(values.end(), {targets, inputs[0].graph().lengths});
    return values;
  }
};

/// A step that can be recorded for any shards. Its graph is built once for each way of cutting it.
class StepGraph {
 public:
  /// Adds the step's operations, and calls `optimize_forward` once the forward pass is there.
  using Build = std::function<void(Graph&, const Cutting&)>;

  StepGraph(const Graph::Options& options, Build build) : options_(options), build_(std::move(build)) {}

  void record(CallGraph& calls) const;

 private:
  Graph::Options options_;
  Build build_;
  mutable std::map<Cutting, std::unique_ptr<Graph>> graphs_;
};

/// Makes an i64 [1] tensor the number of the graph's step.
void set_step(Graph& graph, const Tensor& counter);
/// Adds a model's forward pass, on its own weights.
Network apply_model(Graph& graph, const Model& model, const std::vector<Value>& inputs, IsFrozen is_frozen = nullptr);
/// Gives a network's parameters the model's tensors. Throws InputError if the model lacks one.
void bind_parameters(const Network& network, const Model& model);

/// The shape of one sample's first output, for inputs whose samples have these shapes. Throws Error, naming the layer,
/// if one layer's outputs for a batch are more than any memory holds. The planner would say so only after timing the
/// layer.
Shape checked_output(const Model& model, const std::vector<Shape>& samples, Index batch, bool training,
                     const PlanOptions& plan);

}  // namespace yoke::detail
