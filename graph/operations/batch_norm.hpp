#pragma once

#include "yoke/codelets/norm/batch_norm_formulas.hpp"
#include "yoke/graph/graph.hpp"

namespace yoke::detail {
namespace op {

/// From the inputs x, weight, bias, running mean, running variance and count of batches. With `uses_batch`, the count
/// or all of the last three may be left out. x and the output may be stored as bf16.
struct BatchNorm final : Operation {
  BatchNorm(double epsilon, double rate, bool trains) : eps(epsilon), momentum(rate), uses_batch(trains) {}

  EmitBackward emit(Emitter& emitter) const override;
  bool has_effect() const override { return uses_batch; }
  bool takes_residual(const Node&, bool) const override { return !bounds; }

  double eps, momentum;
  bool uses_batch;  ///< whether it takes the whole batch's statistics, and moves the running ones towards them
  // What follows in the same kernels. The pool is a 2x2 max pool, and needs `uses_batch`.
  std::optional<batch_norm::Bounds> bounds;
  bool then_pools = false;
};

}  // namespace op

/// Normalises each entry of an axis of `x`. `state` holds the operation's other inputs.
Value normalise_batch(const op::BatchNorm& norm, const Value& x, int axis, std::vector<Value> state);

}  // namespace yoke::detail
