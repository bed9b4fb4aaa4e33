#include "yoke/training/training_step.hpp"

#include <utility>

#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/training/training_loss.hpp"

namespace yoke::detail {

TrainingStep::TrainingStep(const Model& trained, const Dataset& data, const TrainOptions& chosen, bool may_stream)
    : TrainingStep(trained,
                   Feed(trained, data,
                        {.batch = chosen.batch,
                         .shuffle = chosen.shuffle,
                         .seed = chosen.seed,
                         .augment = chosen.augment,
                         .may_stream = may_stream,
                         .plan = chosen.plan}),
                   chosen) {}

TrainingStep::TrainingStep(Model trained, Feed samples, TrainOptions chosen)
    : model(std::move(trained)),
      options(with_class_weights(std::move(chosen), model.architecture(), samples.targets(), samples.lengths())),
      updater(model, options),
      feed(std::move(samples)),
      step_counter(model.runtime(), DType::i64, {1}),
      totals(model.runtime(), DType::f64, {2}),
      graph_({model.precision(), true, options.seed}, std::bind_front(&TrainingStep::build, this)) {}

void TrainingStep::build(Graph& graph, const Cutting& cutting) const {
  set_step(graph, step_counter);
  // The updates' rates come with the next value of the counter, and the backward pass of a dropout needs this one.
  if (cutting.overflows) graph.step = graph.add(op::Elementwise({{Primitive::input}}), {graph.step}, graph.step.type());
  const auto [inputs, targets] = feed.add_to(graph);
  const Network network = updater.apply_model(graph, inputs);
  const auto [score, gradients] =
      updater.add_gradients(network, training_objective(network, model.architecture(), targets, options), cutting);
  const Value rates = graph.add(op::EndOfStep(step_counter, totals, updater.schedule(feed.steps_per_epoch())), {score},
                                {{rate_count}, DType::f64, Batching::shared});
  updater.add_updates(gradients, rates);
}

}  // namespace yoke::detail
