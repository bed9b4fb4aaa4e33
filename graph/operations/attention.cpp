// Attention, and the rotary positions of its queries and keys.

#include "yoke/graph/operations/attention.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "yoke/codelets/attention/attention.hpp"
#include "yoke/codelets/attention/rotary.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/concatenate.hpp"
#include "yoke/graph/operations/dropout.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/operations/windows.hpp"
#include "yoke/graph/passes/differentiate.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

using namespace detail;

/// The inputs hold what `form` describes for one sample. The mask is row-major [stacks, heads, queries, keys].
struct Attending final : Operation {
  enum Input { queries, keys, values, mask, step };

  Attending(const AttentionForm& of_sample, const ops::AttentionOptions& chosen) : form(of_sample), options(chosen) {}

  EmitBackward emit(Emitter& emitter) const override {
    const Tensor q = emitter.input(queries), k = emitter.input(keys), v = emitter.input(values);
    const Tensor y = emitter.output(), number = emitter.input(step);
    Tensor added = emitter.input(mask);
    if (added && added.shape().rank() == 4) added = added.reshaped(added.shape().batched(1));
    AttentionForm all = form;
    all.stacks *= emitter.samples().count;
    const Tensor log_sums = y.dtype() == DType::bf16 ? emitter.temporary({2, all.rows()}, DType::f32) : Tensor();
    const Untimed<AttentionFactors> factors{
        {*options.scale, DropoutMask::with_chance(options.dropout, options.seed, emitter.samples().offset),
         options.dropout < 1 ? 1 / (1 - options.dropout) : 0}};
    const double flops =
        (options.causal ? 1.0 : 2.0) * static_cast<double>(all.rows() * all.keys * (all.features + all.value_features));
    emitter.label(flops);
    emitter.call_on<AttentionForward>(q, k, v, added, number, y, log_sums, all, factors);
    return [=](Emitter& back, const Tensor& dy) {
      back.label(2.5 * flops);
      back.call_on<AttentionBackward>(q, k, v, added, number, log_sums ? y : Tensor(), log_sums, dy,
                                      back.output(queries), back.output(keys), back.output(values), back.output(mask),
                                      all, factors);
    };
  }

  // The mask's gradient comes for every score.
  std::vector<Value> vjp(const Node& node, const Value& dy, const std::vector<bool>& wanted) const override {
    std::vector<Value> gradients(node.inputs.size());
    const ValueType scores{{form.stacks, form.heads, form.queries, form.keys}, dy.graph().real()};
    for (const Input input : {queries, keys, values, mask}) {
      if (wanted[input]) gradients[input] = dy.graph().new_value(input == mask ? scores : node.inputs[input].type());
    }
    dy.graph().add_node(std::make_shared<op::Backward>(), {dy, node.outputs[0]}, gradients);
    return gradients;
  }

  AttentionForm form;
  ops::AttentionOptions options;
};

/// From the inputs x, whose features are innermost, and the table of turns.
struct Rotation final : Operation {
  explicit Rotation(bool pairs_neighbours) : interleaved(pairs_neighbours) {}

  EmitBackward emit(Emitter& emitter) const override {
    const Tensor x = emitter.input(), turns = emitter.input(1);
    const ValueType& type = emitter.node().inputs[0].type();
    const Index steps = turns.shape()[0], features = type.shape.back(), inner = type.strides()[type.shape.rank() - 2];
    const Shape shape{x.size() / steps / inner, steps, inner / features, features};
    emitter.call_on<Rotate>(x.reshaped(shape), turns, emitter.output().reshaped(shape), interleaved, 1.0);
    return [=, this](Emitter& back, const Tensor& dy) {
      back.call_on<Rotate>(dy.reshaped(shape), turns, back.output().reshaped(shape), interleaved, -1.0);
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

/// [stacks, heads, steps, features] in the order in which a dense layer gives and takes them.
constexpr MemoryLayout steps_first{{0, 2, 1, 3, 4, 5, 6, 7}};

/// None unless the features of `x` are neighbours in `part`, and the stacks of all samples lie evenly apart.
std::optional<HeadLayout> head_layout(const Value& x, const Part& part) {
  const Shape& shape = x.shape();
  const Index stack = part.whole.shape().size() / shape[0];
  if ((shape[3] > 1 && part.strides[3] != 1) || (shape[0] > 1 && part.strides[0] != stack)) return std::nullopt;
  return HeadLayout{part.offset, stack, shape[1] > 1 ? part.strides[1] : shape[3],
                    shape[2] > 1 ? part.strides[2] : shape[3]};
}

/// The value that q, k and v were cut from, if they make up all of it. Its gradient is then written in one piece.
Value joint_source(const std::vector<Value>& three, AttentionForm& form) {
  std::vector<Part> parts;
  std::vector<HeadLayout> layouts;
  for (const Value& x : three) {
    const std::optional<Part> part = as_slice(x);
    const std::optional<HeadLayout> layout = part ? head_layout(x, *part) : std::nullopt;
    if (!layout || (!parts.empty() && !parts[0].whole.is(part->whole))) return {};
    parts.push_back(*part), layouts.push_back(*layout);
  }
  std::ranges::sort(parts, {}, &Part::offset);
  Index end = 0;
  for (const Part& part : parts) {
    if (part.offset != end || part.period != parts[0].period) return {};
    end += part.taken;
  }
  if (end != parts[0].period) return {};
  form.q = layouts[0], form.k = layouts[1], form.v = layouts[2];
  return parts[0].whole;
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

  Graph& graph = q.graph();
  const DType dtype = graph.is_mixed() ? DType::bf16 : graph.real();
  std::vector<Value> inputs;
  for (const Value& x : {q, k, v}) {
    const Value stacks = in_stacks(x);
    inputs.push_back(
        convert_sample(stacks, head_layout(stacks, Part::of(stacks)) ? stacks.type().layout : steps_first, dtype));
  }
  const Shape queries = inputs[0].shape(), values = inputs[2].shape();
  const auto layout_of = [&](int i) { return *head_layout(inputs[i], Part::of(inputs[i])); };
  AttentionForm form{queries[0],
                     queries[1],
                     values[1],
                     queries[2],
                     values[2],
                     queries[3],
                     values[3],
                     layout_of(0),
                     layout_of(1),
                     layout_of(2),
                     queries[0],
                     options.causal,
                     graph.options.precision};
  if (const Value joint = joint_source(inputs, form)) inputs = {joint, {}, {}};
  inputs.push_back(mask ? additive_mask(mask, with_last(q.shape(), form.keys)) : Value());
  inputs.push_back(options.dropout > 0 ? graph.step : Value());
  const ValueType type{with_last(queries, form.value_features), dtype, Batching::per_sample, steps_first};
  return reshape(graph.add(Attending(form, settled), std::move(inputs), type),
                 with_last(q.shape(), form.value_features));
}

Value detail::rotate(const Value& x, const Value& turns, bool interleaved) {
  if (x.rank() < 2 || x.shape().back() % 2 != 0) {
    throw InputError(fmt::format("rotary positions take [steps,features] with an even number of features, not {}",
                                 to_string(x.shape())));
  }
  const Value rows = convert(x, x.type().layout.with_innermost(x.rank() - 1, x.rank()), activation_type(x));
  const Value table = convert_weight("table of turns", turns, {from_last(x.shape(), 2), 2, x.shape().back() / 2});
  return x.graph().add(Rotation(interleaved), {rows, ops::detach(table)}, rows.type());
}

Value ops::rotary(const Value& x, double base, bool interleaved) {
  require_at_least("base", base, 1);
  const Index steps = from_last(x.shape(), 2), pairs = std::max<Index>(from_last(x.shape(), 1) / 2, 1);
  const Value turns = tabulate(x.graph(), DType::f64, {steps, 2, pairs}, [=](Index entry) {
    const Index row = entry / pairs, step = row / 2;
    const double angle = step * std::pow(base, -static_cast<double>(entry % pairs) / pairs);
    return row % 2 == 0 ? std::cos(angle) : std::sin(angle);
  });
  return rotate(x, turns, interleaved);
}

}  // namespace yoke
