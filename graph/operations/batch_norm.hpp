#pragma once

#include "yoke/graph/graph.hpp"

namespace yoke::detail {
namespace op {

/// From the inputs x, weight, bias, running mean, running variance and count of batches. With `uses_batch`, the count
/// or all of the last three may be left out. x and the output may be stored as bf16.
struct BatchNorm final : Operation {
  /// What follows in the same kernels. The pool is a 2x2 max pool, and needs `uses_batch`.
  enum class Then { nothing, relu, relu_and_pool };

  BatchNorm(double epsilon, double rate, bool trains) : eps(epsilon), momentum(rate), uses_batch(trains) {}

  EmitBackward emit(Emitter& emitter) const override;
  bool has_effect() const override { return uses_batch; }

  double eps, momentum;
  bool uses_batch;  ///< whether it takes the whole batch's statistics, and moves the running ones towards them
  Then then = Then::nothing;
};

}  // namespace op

/// Normalises each entry of an axis of `x`. `state` holds the operation's other inputs.
Value normalise_batch(const op::BatchNorm& norm, const Value& x, int axis, std::vector<Value> state);

}  // namespace yoke::detail
