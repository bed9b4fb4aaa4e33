#pragma once

#include "yoke/graph/graph.hpp"

namespace yoke::detail {

/// A value, and the gradient with respect to it from which a backward pass starts.
struct Seed {
  Value value, gradient;
};

/// Reverse-mode differentiation of the nodes from position `first` on. Adds the operations that give the gradient of
/// each variable, and returns those gradients: of `gradient_type`, or none where no seed depends on the variable.
std::vector<Value> differentiate(Graph& graph, const std::vector<Seed>& seeds, const std::vector<Value>& variables,
                                 std::size_t first = 0);

namespace op {

/// The backward codelets of the node whose output is the second input. The first input is that output's gradient.
struct Backward final : Operation {
  explicit Backward(bool adds = false) : can_add(adds) {}

  EmitBackward emit(Emitter& emitter) const override;
  bool takes_residual(const Node&, bool then_relu) const override { return can_add && !then_relu; }

  bool can_add;
};

}  // namespace op
}  // namespace yoke::detail
