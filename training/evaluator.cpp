#include "yoke/training/evaluator.hpp"

#include <algorithm>
#include <utility>

#include "yoke/codelets/tally.hpp"
#include "yoke/layers/loss.hpp"
#include "yoke/training/epoch_runner.hpp"

namespace yoke {

using namespace detail;

class Evaluator::State {
 public:
  State(const Model& model, const Dataset& data, const EvaluateOptions& options)
      : model_(model),
        feed_(model, data, {.batch = options.batch, .needs_targets = false, .may_stream = true}),
        step_counter_(model.runtime(), DType::i64, {1}),
        totals_(model.runtime(), DType::f64, {2}),
        runner_({model.runtime(), [this](Graph& graph) { record_step(graph); }}, feed_,
                {options.plan.grain, options.plan.shards.value_or("auto"), options.plan.place}, trial_budget) {
    // The planner recorded other shards too.
    std::map<Place, Tensor> used;
    for (const Index batch : {feed_.batch(), feed_.remainder()}) {
      Index offset = 0;
      for (const Plan::Shard& shard : scaled_shards(runner_.plan().shards, batch)) {
        used.insert(kept_.extract({std::exchange(offset, offset + shard.samples), shard.samples, batch}));
      }
    }
    kept_ = std::move(used);
  }

  Evaluation run() {
    const Engine::Awake awake(*model_.runtime().engine());
    totals_.write(Array(DType::f64, {2}));
    step_counter_.write(Array(DType::i64, {1}));
    runner_.run(0, 0, feed_.steps_per_epoch());

    const std::vector<double> totals = totals_.values<double>();
    const double samples = feed_.has_targets() ? static_cast<double>(feed_.samples()) : NAN;
    const bool regresses = model_.architecture().target_kind() == TargetKind::regress;
    return {feed_.samples(), totals[0] / samples, regresses ? NAN : totals[1] / samples, collect_outputs()};
  }

  Placement placement() const { return runner_.placement(); }

 private:
  using Place = std::array<Index, 3>;  // a shard's offset, count and batch
  static constexpr double trial_budget = 100'000;

  void record_step(Graph& graph) {
    const Loss loss = model_.architecture().loss;
    const std::span<const LayerNode> all = model_.nodes(), before_loss = layers_before_loss(all, loss);
    Tensor score;
    for (int shard = 0; shard < graph.shards(); ++shard) {
      graph.select(shard);
      const Feed::Batch batch = feed_.record(graph, step_counter_);
      Recorder recorder(graph, {model_.precision(), false, feed_.sample()[0], 0, step_counter_, batch.lengths});
      const Tensor logits = recorder.record(before_loss, batch.x, false).y;
      if (batch.targets) score = record_loss(graph, loss, logits, batch.targets, false).score;
      const Tensor y = recorder.record(all.subspan(before_loss.size()), logits, false).y;
      graph.label("outputs");
      keep(graph, to_pytorch_order(graph, y));
    }
    graph.select(Graph::whole_batch);
    graph.label("tally");
    graph.call<Tally>(score, totals_, step_counter_, Tensor(), Untimed<RateSchedule>{});
  }

  /// Each shard has its own table, since one shared handle would make the shards wait for each other.
  void keep(Graph& graph, const Tensor& y) {
    const auto [offset, count, batch] = graph.samples();
    output_ = y.shape().sample();
    Tensor& table = kept_[{offset, count, batch}];
    if (!table)
      table = Tensor(model_.runtime(), y.dtype(), {batch == feed_.batch() ? feed_.samples() / batch : 1, y.size()});
    graph.call<KeepBatch>(y.dtype(), y, step_counter_, table);
  }

  Array collect_outputs() const {
    Array outputs(stored_type(model_.precision()), output_.batched(feed_.samples()));
    for (const auto& [place, table] : kept_) {
      const auto [offset, count, batch] = place;
      const Array rows = table.read();
      const Index first = batch == feed_.batch() ? 0 : feed_.samples() - batch;
      for (Index row = 0; row < rows.shape()[0]; ++row) {
        std::ranges::copy(rows.rows(row, 1).bytes(), outputs.rows(first + row * batch + offset, count).bytes().begin());
      }
    }
    return outputs;
  }

  Model model_;
  Feed feed_;
  Tensor step_counter_, totals_;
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
