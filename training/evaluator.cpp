#include "yoke/training/evaluator.hpp"

#include <algorithm>
#include <utility>

#include "yoke/data/streaming/token_rows.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"
#include "yoke/schedulers/planner/planner.hpp"
#include "yoke/training/epoch_runner.hpp"
#include "yoke/training/scoring_step.hpp"

namespace yoke {

using namespace detail;

class Evaluator::State {
 public:
  State(const Model& model, const Dataset& data, const EvaluateOptions& options)
      : step_(
            model,
            Feed(model, data,
                 {.batch = options.batch, .training = false, .may_stream = true, .plan = plan_of(options)}),
            // A corpus's outputs are larger than it by the size of the vocabulary.
            io::corpus_of(data) ? ScoringStep::UseOutputs() : [this](const Network& network) { keep(network); }),
        runner_(step_.workload(), step_.feed, plan_of(options), evaluation_trial_budget) {
    // The planner recorded other shards too.
    std::map<Place, std::vector<Tensor>> used;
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
    step_.feed.refresh();
    step_.totals.write(Array(DType::f64, {2}));
    step_.step_counter.write(Array(DType::i64, {1}));
    runner_.run(0, 0, step_.feed.steps_per_epoch());

    const std::vector<double> totals = step_.totals.values<double>();
    const double samples = step_.feed.has_targets() ? static_cast<double>(step_.feed.samples()) : NAN;
    const double accuracy = step_.model.architecture().has_accuracy() ? totals[1] / samples : NAN;
    Evaluation evaluation{step_.feed.samples(), totals[0] / samples, accuracy, shapes_.empty() ? Array() : collect(0)};
    for (std::size_t i = 1; i < shapes_.size(); ++i) evaluation.further_outputs.push_back(collect(i));
    evaluation.has_probabilities = has_probabilities_;
    return evaluation;
  }

  Placement placement() const { return runner_.placement(); }

 private:
  using Place = std::array<Index, 3>;  // a shard's offset, count and batch

  static PlanOptions plan_of(const EvaluateOptions& options) {
    return {options.plan.grain, options.plan.shards.value_or("auto"), options.plan.place};
  }

  void keep(const Network& network) {
    has_probabilities_ = static_cast<bool>(network.logits);
    Graph& graph = network.graph;
    graph.origin = {"outputs"};
    std::vector inputs{graph.step};
    shapes_.clear();
    for (const Value& output : network.outputs) {
      inputs.push_back(convert_sample(output, {}));
      shapes_.push_back(output.shape());
    }
    graph.add(op::Effect([this](Emitter& emitter) { keep(emitter); }), inputs);
  }

  /// Each shard has its own tables, since one shared handle would make the shards wait for each other.
  void keep(Emitter& emitter) {
    const auto [offset, count, batch] = emitter.samples();
    const Index rows = batch == step_.feed.batch() ? step_.feed.samples() / batch : 1;
    std::vector<Tensor>& tables = kept_[{offset, count, batch}];
    for (int i = 0; i < std::ssize(shapes_); ++i) {
      const Tensor y = emitter.input(i + 1);
      if (i == std::ssize(tables)) tables.emplace_back(step_.model.runtime(), y.dtype(), Shape{rows, y.size()});
      emitter.call<KeepBatch>(y, emitter.input(0), tables[i]);
    }
  }

  Array collect(std::size_t output) const {
    Array outputs(stored_type(step_.model.precision()), shapes_[output].batched(step_.feed.samples()));
    for (const auto& [place, tables] : kept_) {
      const auto [offset, count, batch] = place;
      const Array rows = tables[output].read();
      const Index first = batch == step_.feed.batch() ? 0 : step_.feed.samples() - batch;
      for (Index row = 0; row < rows.shape()[0]; ++row) {
        std::ranges::copy(rows.rows(row, 1).bytes(), outputs.rows(first + row * batch + offset, count).bytes().begin());
      }
    }
    return outputs;
  }

  std::map<Place, std::vector<Tensor>> kept_;
  std::vector<Shape> shapes_;
  bool has_probabilities_ = false;
  ScoringStep step_;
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
