// Attention, and the rotary positions of its queries and keys.

#include "yoke/codelets/attention/attention.hpp"

#include <cmath>

#include <fmt/core.h>

#include "yoke/codelets/attention/rotary.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/dropout.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/operations/windows.hpp"
#include "yoke/graph/passes/differentiate.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

using namespace detail;

/// Its inputs are row-major, and but for the step have the axes [stacks, heads, steps, features or keys].
struct Attending final : Operation {
  enum Input { queries, keys, values, mask, step };

  explicit Attending(const ops::AttentionOptions& chosen) : options(chosen) {}

  EmitBackward emit(Emitter& emitter) const override {
    const Tensor q = emitter.input(queries), k = emitter.input(keys), v = emitter.input(values);
    const Tensor y = emitter.output(), number = emitter.input(step);
    Tensor added = emitter.input(mask);
    if (added && added.shape().rank() == 4) added = added.reshaped(added.shape().batched(1));
    const AttentionForm form{static_cast<int>(q.shape()[1]), options.causal, emitter.precision()};
    const Untimed<AttentionFactors> factors{
        {*options.scale, DropoutMask::with_chance(options.dropout, options.seed, emitter.samples().offset),
         options.dropout < 1 ? 1 / (1 - options.dropout) : 0}};
    const double flops = (options.causal ? 1.0 : 2.0) * static_cast<double>((q.size() + y.size()) * k.shape()[3]);
    emitter.label(flops);
    emitter.call<AttentionForward>(q, k, v, added, number, y, form, factors);
    return [=](Emitter& back, const Tensor& dy) {
      back.label(2.5 * flops);
      back.call<AttentionBackward>(q, k, v, added, number, dy, back.output(queries), back.output(keys),
                                   back.output(values), back.output(mask), form, factors);
    };
  }

  // The mask's gradient comes for every score.
  std::vector<Value> vjp(const Node& node, const Value& dy, const std::vector<bool>& wanted) const override {
    std::vector<Value> gradients(node.inputs.size());
    for (const Input input : {queries, keys, values, mask}) {
      ValueType type = node.inputs[input == mask ? queries : input].type();
      if (input == mask) type.shape[3] = node.inputs[keys].shape()[2];
      if (wanted[input]) gradients[input] = dy.graph().new_value(type);
    }
    dy.graph().add_node(std::make_shared<op::Backward>(), {dy, node.outputs[0]}, gradients);
    return gradients;
  }

  ops::AttentionOptions options;
};

/// From the inputs x, which is row-major, and the table of turns.
struct Rotation final : Operation {
  explicit Rotation(bool pairs_neighbours) : interleaved(pairs_neighbours) {}

  EmitBackward emit(Emitter& emitter) const override {
    const Tensor turns = emitter.input(1);
    const Shape shape{emitter.input().size() / turns.size(), turns.shape()[0], 2 * turns.shape()[1]};
    emitter.call<Rotate>(emitter.input().reshaped(shape), turns, emitter.output().reshaped(shape), interleaved, 1.0);
    return [=, this](Emitter& back, const Tensor& dy) {
      back.call<Rotate>(dy.reshaped(shape), turns, back.output().reshaped(shape), interleaved, -1.0);
    };
  }

  bool interleaved;
};

/// The extent of an axis counted from the last, which is 1; or 1 if there is no such axis.
Index from_last(const Shape& shape, int count) { return count <= shape.rank() ? shape[shape.rank() - count] : 1; }

Shape stack_axes(const Shape& shape) { return Shape(std::span(shape.begin(), std::max(shape.rank() - 3, 0))); }

/// With the axes before the last three as one.
Value in_stacks(const Value& x) {
  return ops::reshape(x, {-1, from_last(x.shape(), 3), from_last(x.shape(), 2), from_last(x.shape(), 1)});
}

Value additive_mask(Value mask, const Shape& scores) {
  if (broadcast_shapes(mask.shape(), scores) != scores) {
    throw InputError(
        fmt::format("a mask of shape {} does not suit scores of shape {}", to_string(mask.shape()), to_string(scores)));
  }
  if (mask.dtype() == DType::boolean) mask = ops::where(mask, 0, -INFINITY);
  if (stack_axes(mask.shape()).size() > 1) {
    Shape whole = scores;
    for (int count = 1; count <= 3; ++count) whole[scores.rank() - count] = from_last(mask.shape(), count);
    mask = ops::broadcast_to(mask, whole);
  }
  return convert(in_stacks(mask), {});
}

}  // namespace

Value ops::attention(const Value& q, const Value& k, const Value& v, const Value& mask,
                     const AttentionOptions& options) {
  const auto with_last = [](Shape shape, Index extent) {
    shape[shape.rank() - 1] = extent;
    return shape;
  };
  if (q.rank() < 2 || k.rank() != q.rank() || v.rank() != q.rank() || stack_axes(q.shape()) != stack_axes(k.shape()) ||
      with_last(v.shape(), q.shape().back()) != k.shape() || from_last(q.shape(), 3) % from_last(k.shape(), 3) != 0) {
    throw InputError(
        fmt::format("queries {}, keys {} and values {} do not suit each other; each is [heads,steps,features], and the "
                    "heads of the keys and values must divide those of the queries",
                    to_string(q.shape()), to_string(k.shape()), to_string(v.shape())));
  }
  require_chance("dropout", options.dropout);
  AttentionOptions settled = options;
  settled.scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(q.shape().back())));

  std::vector<Value> inputs;
  for (const Value& x : {q, k, v}) inputs.push_back(convert_sample(in_stacks(x), {}));
  inputs.push_back(mask ? additive_mask(mask, with_last(q.shape(), from_last(k.shape(), 2))) : Value());
  inputs.push_back(options.dropout > 0 ? q.graph().step : Value());
  const ValueType type{with_last(inputs[0].shape(), v.shape().back()), q.graph().real()};
  return reshape(q.graph().add(Attending(settled), std::move(inputs), type), with_last(q.shape(), v.shape().back()));
}

Value ops::rotary(const Value& x, double base, bool interleaved) {
  if (x.rank() < 2 || x.shape().back() % 2 != 0) {
    throw InputError(fmt::format("rotary positions take [steps,features] with an even number of features, not {}",
                                 to_string(x.shape())));
  }
  require_at_least("base", base, 1);
  const Index steps = from_last(x.shape(), 2), pairs = x.shape().back() / 2;
  std::vector<double> turns;
  for (Index step = 0; step < steps; ++step) {
    for (Index i = 0; i < pairs; ++i) {
      const double angle = step * std::pow(base, -static_cast<double>(i) / pairs);
      turns.insert(turns.end(), {std::cos(angle), std::sin(angle)});
    }
  }
  const Value rows = convert(x, {});
  return x.graph().add(Rotation(interleaved), {rows, constant(x.graph(), {{steps, pairs, 2}, turns})}, rows.type());
}

}  // namespace yoke
