#include "yoke/training/training_loss.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <fmt/core.h>

#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/recurrent.hpp"
#include "yoke/graph/operations/views.hpp"

namespace yoke::detail {
namespace {

/// How many classes the loss tells apart. Throws InputError for one that takes no class weights.
Index classes_of(const Architecture& architecture, const Shape& output) {
  if (!architecture.loss_function && architecture.loss == Loss::cross_entropy) return output[class_axis(output)];
  if (!architecture.loss_function && architecture.loss == Loss::bce && output.size() == 1 &&
      architecture.target_kind() == TargetKind::multilabel)
    return 2;
  throw InputError("class weights apply only to the loss cross_entropy, or to bce with one output");
}

Value weighted_cross_entropy(const Value& logits, const Value& labels, const Value& weights, double smoothing) {
  const Index classes = logits.shape()[class_axis(logits.shape())];
  const Value rows = class_axis(logits.shape()) == logits.rank() - 1
                         ? ops::reshape(logits, {-1, classes})
                         : ops::transpose(ops::reshape(logits, {classes, -1}));
  const Value lengths = logits.rank() == 2 && rows.shape()[0] > 1 ? lengths_of(logits) : Value();
  return ops::cross_entropy(rows, lengths ? ops::where(valid_steps(lengths), labels, -1) : labels,
                            {.ignore_index = lengths ? std::optional<Index>(-1) : std::nullopt,
                             .weight = weights,
                             .label_smoothing = smoothing});
}

std::vector<double> class_counts(Index classes, const Array& targets, const Array& lengths) {
  std::vector<double> counts(classes);
  const Index each = targets.shape().sample().size();
  visit_dtype(targets.dtype(), [&]<class T>(T) {
    for (Index i = 0; const T target : targets.as<T>()) {
      const bool is_padding = lengths && each > 1 && i % each >= lengths.as<std::int32_t>()[i / each];
      if (!is_padding)
        ++counts[is_floating(targets.dtype()) ? static_cast<double>(target) > 0.5 : static_cast<Index>(target)];
      ++i;
    }
  });
  return counts;
}

}  // namespace

Objective training_objective(const Network& network, const Architecture& architecture, const Value& targets,
                             const TrainOptions& options) {
  const Objective plain = network.objective(architecture, targets);
  const std::vector<double>& weights = options.class_weights.values;
  if (weights.empty() && options.label_smoothing == 0) return plain;
  if (options.label_smoothing != 0 && (architecture.loss_function || architecture.loss != Loss::cross_entropy))
    throw InputError("label smoothing applies only to the loss cross_entropy");
  const Value& logits = network.logits ? network.logits : network.outputs[0];
  if (const Index classes = classes_of(architecture, logits.shape());
      !weights.empty() && std::ssize(weights) != classes)
    throw InputError(fmt::format("there are {} class weights, but the model has {} classes", weights.size(), classes));
  // A batch of only such a class would have no loss to divide by.
  if (!std::ranges::all_of(weights, [](double weight) { return weight > 0 && std::isfinite(weight); }))
    throw InputError("each class weight must be above 0");

  Graph& graph = network.graph;
  graph.origin = {.layer = "loss", .phase = Phase::forward};
  const auto binary_loss = [&](const Value& y, const Value& t) {
    return weights[0] * (1 - t) * ops::softplus(y) + weights[1] * t * ops::softplus(-y);
  };
  Objective own = objective_of(
      architecture.loss == Loss::bce
          ? binary_loss(widened(logits), targets)
          : weighted_cross_entropy(logits, targets,
                                   weights.empty() ? Value() : constant(graph, {{std::ssize(weights)}, weights}),
                                   options.label_smoothing));
  // The plain loss still counts the samples that are classified right.
  const Value is_loss = constant(graph, {{2}, std::vector<std::int32_t>{1, 0}});
  own.score = apply(graph, Primitive::where, {is_loss, own.score, plain.score}, DType::f64);
  return own;
}

double loss_weight(const Architecture& architecture, const TrainOptions& options, const Shape& output,
                   const Batch& batch) {
  const std::vector<double>& weights = options.class_weights.values;
  if (architecture.loss != Loss::cross_entropy || (weights.empty() && options.label_smoothing == 0))
    return static_cast<double>(batch.inputs[0].shape()[0]);
  const std::vector<double> counts = class_counts(output[class_axis(output)], batch.targets, batch.lengths);
  return weights.empty() ? std::reduce(counts.begin(), counts.end())
                         : std::transform_reduce(counts.begin(), counts.end(), weights.begin(), 0.0);
}

TrainOptions with_class_weights(TrainOptions options, const Architecture& architecture, const Array& targets,
                                const Array& lengths) {
  if (!std::exchange(options.class_weights.balanced, false)) return options;
  if (!targets) throw InputError("balanced class weights need labels, which a corpus does not have");
  std::vector<double> counts = class_counts(classes_of(architecture, architecture.output()), targets, lengths);
  const double even = std::reduce(counts.begin(), counts.end()) /
                      static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0));
  for (double& count : counts) count = count > 0 ? even / count : 1;
  options.class_weights.values = std::move(counts);
  return options;
}

}  // namespace yoke::detail
