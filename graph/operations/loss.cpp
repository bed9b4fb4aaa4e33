#include "yoke/graph/operations/loss.hpp"

#include <numeric>

#include <fmt/core.h>

#include "yoke/codelets/loss/loss.hpp"
#include "yoke/codelets/loss/token_loss.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/concatenate.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/norm.hpp"
#include "yoke/graph/operations/recurrent.hpp"
#include "yoke/graph/operations/reduce.hpp"
#include "yoke/graph/operations/take.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace detail {
namespace {

/// From the inputs logits, whose classes are innermost, labels and class weights.
struct TokenLoss final : Operation {
  explicit TokenLoss(const TokenLossSettings& chosen) : settings{chosen} {}

  EmitBackward emit(Emitter& emitter) const override {
    const Tensor logits = as_rows(emitter.input(0)), labels = emitter.input(1), weights = emitter.input(2);
    const Tensor sums = emitter.temporary({labels.size(), 2}, emitter.real());
    emitter.call_on<TokenLossForward>(logits, labels, weights, emitter.output(), sums, settings);
    return [=, this](Emitter& back, const Tensor& dy) {
      back.call_on<TokenLossBackward>(logits, labels, weights, sums, dy, as_rows(back.output(0)), settings);
    };
  }

  Untimed<TokenLossSettings> settings;
};

/// If row-major `rows` were cut from the start of longer ones, such as a padded product's, those.
Value with_padding(const Value& rows) {
  const std::optional<Part> part = as_slice(rows);
  if (!part || part->offset != 0 || part->taken != rows.shape().back()) return rows;
  ValueType longer = rows.type();
  longer.shape[rows.rank() - 1] = part->period;
  return rows.graph().add(op::View(), {part->whole}, longer);
}

/// Broadcasting would silently compare every output with every target.
void require_targets(const Shape& shape, const Value& targets) {
  if (targets.shape() == shape) return;
  throw InputError(
      fmt::format("it needs targets of shape {}, but they have {}", to_string(shape), to_string(targets.shape())));
}

}  // namespace

EmitBackward op::Scoring::emit(Emitter& emitter) const {
  const Index rows = emitter.samples().count * positions;
  const auto in_rows = [&](const Tensor& tensor) {
    return tensor ? tensor.reshaped({rows, tensor.size() / rows}) : tensor;
  };
  const Tensor targets = emitter.input(1);
  const bool has_labels = targets.dtype() == DType::i32;
  const auto call = [&]<class F>(F) {
    emitter.call_on<LossPass, F>(in_rows(emitter.input(0)), has_labels ? targets : Tensor(),
                                 has_labels ? Tensor() : in_rows(targets), emitter.input(2), emitter.output(0),
                                 in_rows(emitter.output(1)), positions, static_cast<double>(emitter.samples().batch));
  };
  loss == Loss::cross_entropy ? call(CrossEntropyLoss{}) : loss == Loss::mse ? call(MseLoss{}) : call(BceLoss{});
  return {};
}

int class_axis(const Shape& output) {
  return output.rank() == 3 && output.size() != output.back() ? 0 : output.rank() - 1;
}

Value logits_in(const Node& node, Loss loss) {
  const ValueType& type = node.outputs[0].type();
  const auto* elementwise = node.as<op::Elementwise>();
  const bool is_sigmoid = elementwise && elementwise->is(Primitive::sigmoid);
  const bool is_softmax =
      node.as<op::RowSoftmax>() && type.layout.axes[type.shape.rank() - 1] == class_axis(type.shape);
  return (loss == Loss::bce && is_sigmoid) || (loss == Loss::cross_entropy && is_softmax) ? node.inputs[0] : Value();
}

Objective objective_of(Loss loss, const Value& y, const Value& targets) {
  Graph& graph = y.graph();
  const bool has_labels = targets.dtype() == DType::i32;
  const int classes = checked_axis(y, class_axis(y.shape()));
  const Value outputs = convert_activation(y, MemoryLayout::channels_last(y.rank(), classes));
  const Shape stored = outputs.type().stored();
  const op::Scoring scoring(loss, has_labels ? stored.size() / stored.back() : y.rank() > 1 ? stored[0] : 1);
  if (has_labels) require_targets({scoring.positions}, targets);
  const std::vector inputs{outputs,
                           has_labels ? targets : convert(ops::reshape(targets, y.shape()), outputs.type().layout),
                           y.rank() == 2 && scoring.positions > 1 ? lengths_of(y) : Value()};

  const Objective objective{graph.new_value({{2}, DType::f64, Batching::summed}), outputs,
                            graph.new_value(outputs.type())};
  const auto operation = std::make_shared<op::Scoring>(scoring);
  graph.add_node(operation, inputs, {objective.score, {}});
  graph.origin.phase = Phase::backward;
  graph.add_node(operation, inputs, {{}, objective.gradient});
  return objective;
}

Objective objective_of(const Value& losses) {
  Graph& graph = losses.graph();
  const Value each = convert_sample(ops::mean(losses), {});
  const Value total = convert(ops::reshape(sum_to(each, {}, true), {1}), {}, DType::f64);
  const Value score = ops::pad(total, 0, 0, 1);
  graph.origin.phase = Phase::backward;
  return {score, each, batch_size(graph, Batching::per_sample, -1)};
}

}  // namespace detail

using namespace detail;

Value ops::cross_entropies(const Value& logits, const Value& labels, const CrossEntropyOptions& options) {
  const int axis = checked_axis(logits, options.axis);
  Axes order(logits.rank());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  const Value rows = convert_activation(permute(logits, order), {});
  const Index classes = rows.shape().back();
  require_targets(Shape(std::span(rows.shape().begin(), rows.shape().end() - 1)), labels);
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1))
    throw InputError(fmt::format("'label_smoothing' must be from 0 to 1, not {}", options.label_smoothing));
  require_in_range({labels, 0, classes, "class", options.ignore_index});

  const Value weight = options.weight ? detach(convert_weight("class weights", options.weight, {classes})) : Value();
  return logits.graph().add(TokenLoss({options.ignore_index.value_or(INT64_MIN), options.label_smoothing, classes}),
                            {with_padding(rows), expand(as_positions(labels), {labels.shape(), DType::i32}), weight},
                            {labels.shape(), logits.graph().real()});
}

Value ops::cross_entropy(const Value& logits, const Value& labels, const CrossEntropyOptions& options) {
  const Value losses = cross_entropies(logits, labels, options);
  if (!options.ignore_index && !options.weight) return mean(losses);
  const Value is_ignored = equal(labels, options.ignore_index ? static_cast<double>(*options.ignore_index) : NAN);
  const ValueOrNumber weights =
      options.weight ? ValueOrNumber(take_unchecked(detach(options.weight), 0, where(is_ignored, 0, labels))) : 1;
  return sum(losses) / mean_over_batch(sum(where(is_ignored, 0, weights)));
}

Value ops::mse_loss(const Value& y, const Value& target) {
  require_targets(y.shape(), target);
  return mean(square(widened(y) - target));
}

Value ops::l1_loss(const Value& y, const Value& target) {
  require_targets(y.shape(), target);
  return mean(abs(widened(y) - target));
}

Value ops::bce_with_logits(const Value& logits, const Value& target) {
  require_targets(logits.shape(), target);
  const Value wide = widened(logits);
  return mean(softplus(wide) - wide * target);
}

}  // namespace yoke
