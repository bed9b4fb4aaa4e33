#include "yoke/training/evaluator.hpp"

#include <algorithm>
#include <utility>

#include "yoke/layers/loss.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"
#include "yoke/schedulers/planner/planner.hpp"
#include "yoke/training/epoch_runner.hpp"
#include "yoke/training/scoring_step.hpp"

namespace yoke {

using namespace detail;

class Evaluator::State {
 public:
  State(const Model& model, const Dataset& data, const EvaluateOptions& options)
      : step_(model, Feed(model, data, {.batch = options.batch, .needs_targets = false, .may_stream = true})),
        runner_({model.runtime(), [this](CallGraph& graph) { record_step(graph); }}, step_.feed,
                {options.plan.grain, options.plan.shards.value_or("auto"), options.plan.place},
                evaluation_trial_budget) {
    // The planner recorded other shards too.
    std::map<Place, Tensor> used;
    for (const Index batch : {step_.feed.batch(), step_.feed.remainder()}) {
      Index offset = 0;
      for (const Plan::Shard& shard : scaled_shards(runner_.plan().shards, batch)) {
        used.insert(kept_.extract({std::exchange(offset, offset + shard.samples), shard.samples, batch}));
      }
    }
    kept_ = std::move(used);
  }

  Evaluation run() {
    const Engine::Awake awake(*step_.model.runtime().engine());
    step_.totals.write(Array(DType::f64, {2}));
    step_.step_counter.write(Array(DType::i64, {1}));
    runner_.run(0, 0, step_.feed.steps_per_epoch());

    const std::vector<double> totals = step_.totals.values<double>();
    const double samples = step_.feed.has_targets() ? static_cast<double>(step_.feed.samples()) : NAN;
    const bool regresses = step_.model.architecture().target_kind() == TargetKind::regress;
    return {step_.feed.samples(), totals[0] / samples, regresses ? NAN : totals[1] / samples, collect_outputs()};
  }

  Placement placement() const { return runner_.placement(); }

 private:
  using Place = std::array<Index, 3>;  // a shard's offset, count and batch

  void record_step(CallGraph& graph) {
    const std::span<const LayerNode> all = step_.model.nodes();
    const auto folded_into_loss = all.subspan(layers_before_loss(all, step_.model.architecture().loss).size());
    step_.record(graph, [&](Recorder& recorder, const Tensor& logits) {
      const Tensor y = recorder.record(folded_into_loss, logits, false).y;
      graph.label("outputs");
      keep(graph, to_pytorch_order(graph, y));
    });
  }

  /// Each shard has its own table, since one shared handle would make the shards wait for each other.
  void keep(CallGraph& graph, const Tensor& y) {
    const auto [offset, count, batch] = graph.samples();
    output_ = y.shape().sample();
    Tensor& table = kept_[{offset, count, batch}];
    if (!table)
      table = Tensor(step_.model.runtime(), y.dtype(),
                     {batch == step_.feed.batch() ? step_.feed.samples() / batch : 1, y.size()});
    graph.call<KeepBatch>(y.dtype(), y, step_.step_counter, table);
  }

  Array collect_outputs() const {
    Array outputs(stored_type(step_.model.precision()), output_.batched(step_.feed.samples()));
    for (const auto& [place, table] : kept_) {
      const auto [offset, count, batch] = place;
      const Array rows = table.read();
      const Index first = batch == step_.feed.batch() ? 0 : step_.feed.samples() - batch;
      for (Index row = 0; row < rows.shape()[0]; ++row) {
        std::ranges::copy(rows.rows(row, 1).bytes(), outputs.rows(first + row * batch + offset, count).bytes().begin());
      }
    }
    return outputs;
  }

  ScoringStep step_;
  std::map<Place, Tensor> kept_;
  Shape output_;
  EpochRunner runner_;
};

Evaluator::Evaluator(const Model& model, const Dataset& data, const EvaluateOptions& options)
    : state_(std::make_unique<State>(model, data, options)) {}

Evaluator::Evaluator(Evaluator&&) noexcept = default;
Evaluator& Evaluator::operator=(Evaluator&&) noexcept = default;
Evaluator::~Evaluator() = default;

Evaluation Evaluator::run() { return state_->run(); }

Placement Evaluator::placement() const { return state_->placement(); }

}  // namespace yoke
