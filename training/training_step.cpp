#include "yoke/training/training_step.hpp"

#include <utility>

#include "yoke/layers/loss.hpp"

namespace yoke::detail {

TrainingStep::TrainingStep(const Model& trained, const Dataset& data, const TrainOptions& chosen, bool may_stream)
    : TrainingStep(trained,
                   Feed(trained, data,
                        {.batch = chosen.batch,
                         .shuffle = chosen.shuffle,
                         .seed = chosen.seed,
                         .augment = chosen.augment,
                         .may_stream = may_stream}),
                   chosen) {}

TrainingStep::TrainingStep(Model trained, Feed samples, TrainOptions chosen)
    : model(std::move(trained)),
      options(std::move(chosen)),
      updater(model, options),
      feed(std::move(samples)),
      step_counter(model.runtime(), DType::i64, {1}),
      totals(model.runtime(), DType::f64, {2}) {}

void TrainingStep::record(CallGraph& graph) const {
  const Loss loss = model.architecture().loss;
  for (int shard = 0; shard < graph.shards(); ++shard) {
    graph.select(shard);
    const Feed::Batch batch = feed.record(graph, step_counter);
    Recorder recorder(graph, {model.precision(), true, feed.sample()[0], options.seed, step_counter, batch.lengths});
    const Recording network = recorder.record(layers_before_loss(model.nodes(), loss), batch.x, false);
    const RecordedLoss scored = record_loss(graph, loss, network.y, batch.targets, true);
    network.backward(scored.dy);
    if (shard + 1 < graph.shards()) continue;

    graph.select(CallGraph::whole_batch);
    graph.label("tally");
    const Tensor rates = graph.temporary(DType::f64, {rate_count});
    graph.call<Tally>(scored.score, totals, step_counter, rates,
                      Untimed<RateSchedule>{updater.schedule(feed.steps_per_epoch())});
    updater.record(graph, recorder, rates);
  }
}

}  // namespace yoke::detail
