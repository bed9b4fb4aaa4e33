#pragma once

#include "yoke/codelets/update/update.hpp"
#include "yoke/graph/graph.hpp"

// The optimiser's operations. They run once, on sums over the whole batch.
namespace yoke::detail {
namespace op {

/// Adds the input, a score, to `totals`, counts the step, and gives its rates. All but `counter` are optional.
struct EndOfStep final : Operation {
  EndOfStep(Tensor step, Tensor sums, const RateSchedule& rates = {})
      : counter(std::move(step)), totals(std::move(sums)), schedule(rates) {}

  EmitBackward emit(Emitter& emitter) const override;
  bool has_effect() const override { return true; }

  Tensor counter, totals;
  RateSchedule schedule;
};

/// Moves some parameters, from the inputs: their gradient, the rates and, to clip, the whole gradient's squared norm.
struct Updating final : Operation {
  enum class Rule { sgd, momentum, adagrad, adam };

  EmitBackward emit(Emitter& emitter) const override;
  bool has_effect() const override { return true; }

  Rule rule = Rule::sgd;
  UpdateSettings settings{};
  Tensor parameters;
  Tensor state;  ///< a row for each of the rule's moments, laid out like the parameters
};

}  // namespace op

/// f64 [1]: the sum of the squares of `gradient`, plus `before` if there is one.
Value add_squared_norm(const Value& gradient, const Value& before);

}  // namespace yoke::detail
