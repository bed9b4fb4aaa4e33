// Fusions of an operation with those that alone read its output.

#include "yoke/graph/operations/batch_norm.hpp"
#include "yoke/graph/operations/conv.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/matmul.hpp"
#include "yoke/graph/operations/pool.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/passes/fusion.hpp"

namespace yoke::detail {
namespace {

/// Follows a value from each node to its only reader.
class Chain {
 public:
  Chain(const Matcher& matcher, const Node& first) : matcher_(matcher), parts_{&first} {}

  /// Adds the next node if `suits` holds for it.
  template <class Op, class Suits>
  const Op* take_if(const Suits& suits) {
    const Node* next = matcher_.only_reader(parts_.back()->outputs[0]);
    const Op* operation = next ? next->as<Op>() : nullptr;
    if (!operation || next->outputs[0].dtype() != parts_[0]->outputs[0].dtype() || !suits(*operation, *next))
      return nullptr;
    parts_.push_back(next);
    return operation;
  }

  bool take(Primitive primitive) {
    return take_if<op::Elementwise>([&](const op::Elementwise& next, const Node&) { return next.is(primitive); });
  }

  /// A ReLU, or a hardtanh between two numbers.
  std::optional<batch_norm::Bounds> take_bounds() {
    if (take(Primitive::relu)) return batch_norm::Bounds{.floor = 0};
    batch_norm::Bounds bounds;
    const auto* clamp = take_if<op::Elementwise>([&](const op::Elementwise& next, const Node&) {
      if (next.expression.size() != 4) return false;
      bounds = {next.expression[1].constant, next.expression[2].constant};
      return next.expression == Expression{{Primitive::input},
                                           {Primitive::constant, {}, bounds.floor},
                                           {Primitive::constant, {}, bounds.ceiling},
                                           {Primitive::hardtanh, {0, 1, 2}}};
    });
    return clamp ? std::optional(bounds) : std::nullopt;
  }

  bool take_2x2_pool() {
    return take_if<op::MaxPool>(
        [](const op::MaxPool& pool, const Node&) { return pool.window == Window{{2, 2}, {2, 2}}; });
  }

  /// The fusion in which `operation` goes from the first node's inputs to the last one's output.
  template <class Op>
  Fusion as(Op operation) const {
    const Node &first = *parts_.front(), &last = *parts_.back();
    return {parts_,
            {std::make_shared<Op>(std::move(operation)), first.inputs, last.outputs, first.origin.through(last.origin)},
            true};
  }

 private:
  const Matcher& matcher_;
  std::vector<const Node*> parts_;
};

std::optional<Fusion> conv_relu_pool(const Matcher& matcher, const Node& first) {
  const auto* conv = first.as<op::Conv>();
  Chain chain(matcher, first);
  if (!conv || first.outputs[0].dtype() == DType::bf16 || !chain.take(Primitive::relu) || !chain.take_2x2_pool())
    return std::nullopt;
  // The kernels can write what a flatten needs.
  chain.take_if<op::Conversion>(
      [](const op::Conversion&, const Node& node) { return node.outputs[0].type().layout == MemoryLayout{}; });
  return chain.as(op::ConvReluPool(conv->settings));
}

std::optional<Fusion> batch_norm_bounds(const Matcher& matcher, const Node& first) {
  const auto* norm = first.as<op::BatchNorm>();
  Chain chain(matcher, first);
  const std::optional<batch_norm::Bounds> bounds = norm ? chain.take_bounds() : std::nullopt;
  if (!bounds) return std::nullopt;
  op::BatchNorm fused = *norm;
  fused.bounds = *bounds;
  fused.then_pools = norm->uses_batch && bounds->ceiling == INFINITY && chain.take_2x2_pool();
  return chain.as(fused);
}

std::optional<Fusion> linear_activation(const Matcher& matcher, const Node& first) {
  if (!first.as<op::Linear>()) return std::nullopt;
  Chain chain(matcher, first);
  if (chain.take(Primitive::relu)) return chain.as(op::Linear(FusedActivation::relu));
  if (chain.take(Primitive::sigmoid)) return chain.as(op::Linear(FusedActivation::sigmoid));
  if (chain.take(Primitive::tanh)) return chain.as(op::Linear(FusedActivation::tanh));
  return std::nullopt;
}

std::optional<Fusion> relu_pool(const Matcher& matcher, const Node& first) {
  const auto* relu = first.as<op::Elementwise>();
  if (!relu || !relu->is(Primitive::relu) || first.inputs[0].type() != first.outputs[0].type()) return std::nullopt;
  Chain chain(matcher, first);
  const auto* pool = chain.take_if<op::MaxPool>([](const op::MaxPool&, const Node&) { return true; });
  return pool ? std::optional(chain.as(op::MaxPool(pool->window, true))) : std::nullopt;
}

}  // namespace

std::vector<FusionRule> layer_rules() { return {conv_relu_pool, batch_norm_bounds, linear_activation, relu_pool}; }

std::optional<Fusion> elementwise_chain(const Matcher& matcher, const Node& first) {
  // A forward expression stays short, since its backward pass computes it again.
  const std::size_t most_instructions = first.origin.phase == Phase::backward ? 192 : 48;
  const Node* reader = first.as<op::Elementwise>() ? matcher.only_reader(first.outputs[0]) : nullptr;
  if (!reader || !reader->as<op::Elementwise>() || reader->origin.whole_batch != first.origin.whole_batch)
    return std::nullopt;
  if (!matcher.cutting().fuses_layers && reader->origin != first.origin) return std::nullopt;

  // A value that is broadcast would be computed many times over, and one that is rounded to an integer would not be.
  const ValueType &written = first.outputs[0].type(), &read = reader->outputs[0].type();
  const bool is_broadcast = written.shape != read.shape || written.is_per_sample() != read.is_per_sample();
  if ((is_broadcast && !first.inputs.empty()) || !(is_floating(written.dtype) || written.dtype == DType::boolean))
    return std::nullopt;
  Node whole = compose(first, *reader);
  if (whole.inputs.size() > most_elementwise_inputs ||
      whole.as<op::Elementwise>()->expression.size() > most_instructions)
    return std::nullopt;
  if (first.origin.phase == Phase::forward && reader->origin.phase == Phase::forward)
    whole.origin = first.origin.through(reader->origin);
  return Fusion{{&first, reader}, std::move(whole)};
}

}  // namespace yoke::detail
