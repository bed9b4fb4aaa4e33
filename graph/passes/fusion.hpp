#pragma once

#include <optional>

#include "yoke/graph/passes/optimize.hpp"

namespace yoke::detail {

/// What a rule sees of a graph.
class Matcher {
 public:
  Matcher(const Graph& graph, const Cutting& cutting, const std::vector<Value>& kept);

  const Graph& graph() const { return graph_; }
  const Cutting& cutting() const { return cutting_; }
  /// The node that alone needs `value`, or null.
  const Node* only_reader(const Value& value) const;
  /// The same for its elements, which a backward pass does not need of the output that it is named by.
  const Node* only_reader_of_elements(const Value& value) const;
  /// Whether `value` has been computed when `node` starts.
  bool is_ready_for(const Value& value, const Node& node) const { return writers_[value.id()] < &node; }
  /// Whether no node outside the stretch from `first` to `last` needs `value`.
  bool stays_within(const Value& value, const Node& first, const Node& last) const;
  /// The neighbours in the order of the step, or null.
  const Node* next(const Node& node) const { return neighbour(node, 1); }
  const Node* previous(const Node& node) const { return neighbour(node, -1); }

  void add(const Node& node);
  void remove(const Node& node);

 private:
  const Node* neighbour(const Node& node, int direction) const;

  const Graph& graph_;
  Cutting cutting_;
  std::vector<std::vector<const Node*>> readers_;  // by value; null stands for the caller
  std::vector<const Node*> writers_;               // by value; null for a leaf
};

/// Some nodes, in their order, and the one that replaces them.
struct Fusion {
  std::vector<const Node*> parts;
  Node whole;
  /// It takes the last part's place, where all its inputs are ready, unless it has only the first part's inputs.
  bool comes_first = false;
};

/// Finds a fusion whose first part is the given node.
using FusionRule = std::optional<Fusion> (*)(const Matcher&, const Node&);

/// Applies each rule in turn to every node.
void fuse(Graph& graph, const Cutting& cutting, const std::vector<Value>& kept, const std::vector<FusionRule>& rules);

/// Merges an elementwise operation into the one that reads it.
std::optional<Fusion> elementwise_chain(const Matcher& matcher, const Node& first);
/// Lets an operation's codelets add a residual to its result, which then is stored once instead of twice.
std::optional<Fusion> plus_residual(const Matcher& matcher, const Node& first);
/// Rules whose results have both passes of their own, such as a convolution with its ReLU and pool.
std::vector<FusionRule> layer_rules();
/// Rules for the kernels that one device has for neighbours in a finished step.
std::vector<FusionRule> kernel_rules();

namespace op {

/// Nodes that a device with a body for `kernel` runs as one. Any other runs them in order.
struct InOneKernel final : Operation {
  InOneKernel(const FusedKernel& fused, std::vector<Node> nodes) : kernel(fused), parts(std::move(nodes)) {}

  EmitBackward emit(Emitter& emitter) const override;

  const FusedKernel& kernel;
  std::vector<Node> parts;
};

}  // namespace op
}  // namespace yoke::detail
