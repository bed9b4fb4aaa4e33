#pragma once

#include <unordered_set>

#include "yoke/graph/graph.hpp"

// The passes, and their order. `kept` lists the values that the caller still needs.
namespace yoke::detail {

/// How a step will be cut into tasks, as far as the passes care.
struct Cutting {
  bool fuses_layers = false;  ///< at step grain; at layer grain each layer's pass keeps its own calls
  Index samples = 0;          ///< of the batch if it is one shard, and otherwise zero
  bool overflows = false;     ///< a GPU, so that updates should not wait for the end of the backward pass

  auto operator<=>(const Cutting&) const = default;
};

/// The passes before differentiation, so that a forward pass and its backward pass are always fused together.
void optimize_forward(Graph& graph, const Cutting& cutting, const std::vector<Value>& kept);
/// The passes over the finished step.
void optimize_step(Graph& graph, const Cutting& cutting);

/// The ids of `given`, and of the values that follow from those and from constants alone.
std::unordered_set<int> computed_from(const Graph& graph, const std::vector<Value>& given);
/// Removes the nodes that nothing needs.
void prune(std::vector<Node>& nodes, const std::vector<Value>& kept);

}  // namespace yoke::detail
