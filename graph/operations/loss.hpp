#pragma once

#include "yoke/codelets/loss/loss_kind.hpp"
#include "yoke/graph/graph.hpp"

namespace yoke::detail {

/// A loss in a graph. What training minimises is its mean over the batch.
struct Objective {
  Value score;     ///< f64 [2], summed over the samples: their losses, and how far each was classified right
  Value variable;  ///< where the backward pass starts
  Value gradient;  ///< of that mean, with respect to `variable`
};

namespace op {

/// From the inputs y, the targets and the lengths, to an Objective's score and gradient. Either may be left out.
struct Scoring final : Operation {
  Scoring(Loss chosen, Index rows) : loss(chosen), positions(rows) {}

  EmitBackward emit(Emitter& emitter) const override;

  Loss loss;
  Index positions;  ///< the rows that one sample's outputs make
};

}  // namespace op

/// The axis along which a model's outputs hold the classes: an image's channels, and otherwise the last.
int class_axis(const Shape& output);

/// If `node` computes the probabilities that `loss` would compute itself, its logits, and otherwise none.
Value logits_in(const Node& node, Loss loss);

/// One of the built-in losses. `targets` has y's shape, or is i32 and lacks the axis of the classes.
Objective objective_of(Loss loss, const Value& y, const Value& targets);
/// The mean of any value.
Objective objective_of(const Value& losses);

}  // namespace yoke::detail
