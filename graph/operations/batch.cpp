#include "yoke/graph/operations/batch.hpp"

#include <cmath>

#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/reduce.hpp"
#include "yoke/graph/operations/views.hpp"

namespace yoke::detail {
namespace {

Untimed<BatchOrder> for_shard(BatchOrder order, const Emitter& emitter) {
  order.shard_offset = emitter.samples().offset;
  return {order};
}

Tensor one_row_each(const Emitter& emitter) {
  return emitter.output().reshaped({emitter.samples().count, emitter.node().outputs[0].shape().size()});
}

struct BatchSize final : Operation {
  explicit BatchSize(double power) : exponent(power) {}

  EmitBackward emit(Emitter& emitter) const override {
    const Expression size{{Primitive::constant, {}, std::pow(emitter.samples().batch, exponent)}};
    emitter.calls().add(elementwise_call("batch_size", size, {}, emitter.output()));
    return {};
  }

  double exponent;
};

}  // namespace

EmitBackward op::GatherSamples::emit(Emitter& emitter) const {
  const Tensor step = emitter.input();
  if (jitter) {
    emitter.call<GatherAugmented>(features, scale, shift, step, emitter.output(), *jitter, for_shard(order, emitter));
  } else {
    const ValueType& type = emitter.node().outputs[0].type();
    const auto channels = static_cast<int>(type.layout == MemoryLayout{} ? 1 : type.shape[0]);
    emitter.call<GatherFeatures>(features, scale, shift, step, one_row_each(emitter), channels,
                                 for_shard(order, emitter));
  }
  return {};
}

EmitBackward op::GatherTargets::emit(Emitter& emitter) const {
  const Tensor step = emitter.input(), rows = one_row_each(emitter);
  table.dtype() == DType::i32 ? emitter.call<GatherRows<std::int32_t>>(table, step, rows, for_shard(order, emitter))
                              : emitter.call<GatherRows>(table, step, rows, for_shard(order, emitter));
  return {};
}

EmitBackward op::Pack::emit(Emitter& emitter) const {
  Index offset = 0;
  for (int i = 0; i < std::ssize(emitter.node().inputs); ++i) {
    const Tensor part = emitter.input(i), place = emitter.output().part(offset, part.shape());
    if (part.storage() != place.storage() || part.offset() != place.offset()) emitter.copy(part, place);
    offset += part.size();
  }
  return {};
}

EmitBackward op::SumOverBatch::emit(Emitter& emitter) const {
  emitter.set_output(emitter.calls().sum_over_batch(emitter.input()));
  return {};
}

// Every shard's part went into the sum, so each gets all of its gradient.
std::vector<Value> op::SumOverBatch::vjp(const Node&, const Value& dy, const std::vector<bool>&) const {
  return {sum_over_batch(dy)};
}

EmitBackward op::Effect::emit(Emitter& emitter) const {
  record(emitter);
  return {};
}

Value pack(const std::vector<Value>& parts) {
  Index size = 0;
  for (const Value& part : parts) size += part.shape().size();
  return parts[0].graph().add(op::Pack(), parts, {{size}, parts[0].dtype(), parts[0].type().batching});
}

Value sum_over_batch(const Value& partial) {
  ValueType type = partial.type();
  type.batching = Batching::shared;
  return partial.graph().add(op::SumOverBatch(), {partial}, type);
}

Value batch_size(Graph& graph, Batching batching, double exponent) {
  return graph.add(BatchSize(exponent), {}, {{}, graph.real(), batching});
}

void assign(const Value& buffer, const Value& value) {
  Graph& graph = buffer.graph();
  // Always a copy, since a view of another buffer would change when that is assigned.
  const Value copy = graph.add(op::Elementwise({{Primitive::input}}), {value}, buffer.type());
  graph.add(op::Effect([](Emitter& emitter) { emitter.copy(emitter.input(0), emitter.input(1)); }), {copy, buffer});
  graph.nodes.back().origin.whole_batch = true;
}

void store(const Value& value, const Tensor& to) {
  const Index stride = value.type().is_per_sample() ? value.shape().size() : 0;
  value.graph().add(op::Effect([=](Emitter& emitter) {
                      emitter.copy(emitter.input(),
                                   to.part(emitter.samples().offset * stride, emitter.input().shape()));
                    }),
                    {value});
}

Value valid_steps(const Value& lengths) {
  return tabulate(lengths.graph(), DType::i32, {lengths.graph().steps}, std::identity{}) < lengths;
}

Value set_lengths(const Value& x, const Value& lengths) {
  Graph& graph = x.graph();
  graph.lengths = lengths;
  graph.set_follows_lengths(x);
  graph.steps = x.shape()[0];
  // A gradient of zero would not cancel a NaN in the padding.
  return ops::where(ops::reshape(valid_steps(lengths), {-1, 1}), x, 0);
}

}  // namespace yoke::detail

yoke::Value yoke::ops::mean_over_batch(const Value& x) {
  using namespace detail;
  return x.type().is_per_sample() ? sum_over_batch(sum_to(x, x.shape(), true)) / batch_size(x.graph()) : x;
}
