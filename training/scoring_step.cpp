#include "yoke/training/scoring_step.hpp"

#include <utility>

#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/update.hpp"

namespace yoke::detail {

ScoringStep::ScoringStep(Model scored, Feed samples, UseOutputs use_outputs)
    : model(std::move(scored)),
      feed(std::move(samples)),
      step_counter(model.runtime(), DType::i64, {1}),
      totals(model.runtime(), DType::f64, {2}),
      use_outputs_(std::move(use_outputs)),
      graph_({model.precision()}, std::bind_front(&ScoringStep::build, this)) {}

void ScoringStep::build(Graph& graph, const Cutting& cutting) const {
  set_step(graph, step_counter);
  const auto [inputs, targets] = feed.add_to(graph);
  const Network network = apply_model(graph, model, inputs);
  const Value score = targets ? sum_over_batch(network.objective(model.architecture(), targets).score) : Value();
  if (use_outputs_) use_outputs_(network);
  graph.origin = {.layer = "tally", .whole_batch = true};
  graph.add(op::EndOfStep(step_counter, totals), {score});
  optimize_forward(graph, cutting, {});
}

}  // namespace yoke::detail
