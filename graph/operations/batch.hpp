#pragma once

#include <optional>

#include "yoke/codelets/batch/augment.hpp"
#include "yoke/graph/graph.hpp"

// How samples enter a step, and how results leave it.
namespace yoke::detail {
namespace op {

/// The scaled samples of the step whose number is the input.
struct GatherSamples final : Operation {
  EmitBackward emit(Emitter& emitter) const override;

  Tensor features, scale, shift;
  BatchOrder order{};
  std::optional<Jitter> jitter;
};

/// Their rows of a table, such as the targets.
struct GatherTargets final : Operation {
  GatherTargets(Tensor rows, const BatchOrder& visited) : table(std::move(rows)), order(visited) {}

  EmitBackward emit(Emitter& emitter) const override;

  Tensor table;
  BatchOrder order;
};

/// The inputs' bytes, one after the other. Lowering has them computed in place where it can.
struct Pack final : Operation {
  EmitBackward emit(Emitter& emitter) const override;
};

struct SumOverBatch final : Operation {
  EmitBackward emit(Emitter& emitter) const override;
  std::vector<Value> vjp(const Node& node, const Value& dy, const std::vector<bool>& wanted) const override;
};

/// Calls that keep or change state.
struct Effect final : Operation {
  explicit Effect(std::function<void(Emitter&)> recorded) : record(std::move(recorded)) {}

  EmitBackward emit(Emitter& emitter) const override;
  bool has_effect() const override { return true; }

  std::function<void(Emitter&)> record;
};

}  // namespace op

Value pack(const std::vector<Value>& parts);
/// Adds up the shards' parts of a summed value.
Value sum_over_batch(const Value& partial);
/// The number of samples in the whole batch, to the power of `exponent`.
Value batch_size(Graph& graph, Batching batching = Batching::shared, double exponent = 1);
/// Makes `value`, which is the same for every sample, that of a buffer once the step has ended.
void assign(const Value& buffer, const Value& value);
/// Copies a value's bytes to a tensor that outlives the step, and has room for the whole batch if each sample has one.
void store(const Value& value, const Tensor& to);
/// bool [steps]: those within a sample's length.
Value valid_steps(const Value& lengths);
/// Makes `lengths` those of the graph's sequences, and returns `x` with zeros in its padding.
Value set_lengths(const Value& x, const Value& lengths);

}  // namespace yoke::detail
