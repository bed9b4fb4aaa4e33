#include "yoke/training/scoring_step.hpp"

#include <utility>

#include "yoke/codelets/loss/tally.hpp"
#include "yoke/layers/loss.hpp"

namespace yoke::detail {

ScoringStep::ScoringStep(Model scored, Feed samples)
    : model(std::move(scored)),
      feed(std::move(samples)),
      step_counter(model.runtime(), DType::i64, {1}),
      totals(model.runtime(), DType::f64, {2}) {}

void ScoringStep::record(CallGraph& graph, const std::function<void(Recorder&, const Tensor&)>& after_shard) const {
  const Loss loss = model.architecture().loss;
  Tensor score;
  for (int shard = 0; shard < graph.shards(); ++shard) {
    graph.select(shard);
    const Feed::Batch batch = feed.record(graph, step_counter);
    Recorder recorder(graph, {model.precision(), false, feed.sample()[0], 0, step_counter, batch.lengths});
    const Tensor logits = recorder.record(layers_before_loss(model.nodes(), loss), batch.x, false).y;
    if (batch.targets) score = record_loss(graph, loss, logits, batch.targets, false).score;
    if (after_shard) after_shard(recorder, logits);
  }
  graph.select(CallGraph::whole_batch);
  graph.label("tally");
  graph.call<Tally>(score, totals, step_counter, Tensor(), Untimed<RateSchedule>{});
}

}  // namespace yoke::detail
