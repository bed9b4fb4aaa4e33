#include "yoke/training/trainer.hpp"

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/mpi/ranks.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/schedulers/planner/planner.hpp"
#include "yoke/training/epoch_runner.hpp"
#include "yoke/training/replicas.hpp"
#include "yoke/training/training_step.hpp"

namespace yoke {

using namespace detail;

class Trainer::Training : public TrainingStep {
 public:
  Training(const Model& trained, const Dataset& data, const TrainOptions& chosen)
      : TrainingStep(trained, data, chosen, true),
        replicas(*this, data),
        runner(workload(), feed, options.plan, training_trial_budget,
               rank_count() > 1 ? EpochRunner::Mode::across_ranks : EpochRunner::Mode::adaptive) {}

  Replicas replicas;
  EpochRunner runner;
  std::optional<Index> steps = 0;  // unknown after an epoch that threw
};

Trainer::Trainer(const Model& model, const Dataset& data, const TrainOptions& options) {
  together("making a Trainer", [&] { training_ = std::make_unique<Training>(model, data, options); });
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

EpochResult Trainer::run_epoch(const std::function<bool(Index)>& go_on) {
  Training& t = *training_;
  const Stopwatch watch;
  const Engine::Awake awake(*t.model.runtime().engine());
  const Index first = steps();
  const auto epoch = static_cast<int>(first / steps_per_epoch());
  if (epoch >= t.options.epochs && t.options.schedule != Schedule::constant) {
    throw InputError(
        fmt::format("the learning-rate schedule ends after {} epochs; raise the option 'epochs'", t.options.epochs));
  }
  t.feed.refresh();
  Index reached = 0;
  try {
    t.replicas.run(plan(), first, go_on, [&](const Replicas::GoOn& all_go_on) {
      reached = t.runner.run(epoch, first % steps_per_epoch(), steps_per_epoch(), all_go_on);
    });
  } catch (...) {
    t.steps.reset();
    throw;
  }
  t.steps = epoch * steps_per_epoch() + reached;

  const std::vector<double> totals = t.totals.values<double>();
  const bool finished = reached == steps_per_epoch();
  if (finished) t.totals.write(Array(DType::f64, {2}));
  if (!std::isfinite(totals[0])) {
    throw Error(fmt::format(
        "the loss became {} in epoch {} of {}; lower the learning rate (now {}), scale the inputs, or clip the "
        "gradient's norm",
        std::isnan(totals[0]) ? "NaN" : "infinite", epoch + 1, std::max(epoch + 1, t.options.epochs), t.options.lr));
  }
  const auto samples = static_cast<double>(std::min(reached * t.feed.batch(), t.feed.samples()));
  const double accuracy = t.model.architecture().has_accuracy() ? totals[1] / samples : NAN;
  return {epoch, totals[0] / samples, accuracy, watch.seconds(), finished};
}

std::vector<EpochResult> Trainer::run(const std::function<void(const EpochResult&)>& after_epoch) {
  std::vector<EpochResult> results;
  while (steps() < training_->options.epochs * steps_per_epoch()) {
    results.push_back(run_epoch());
    if (after_epoch && rank() == 0) after_epoch(results.back());
  }
  return results;
}

Index Trainer::steps_per_epoch() const { return training_->feed.steps_per_epoch(); }

Index Trainer::steps() const {
  if (!training_->steps) training_->steps = training_->step_counter.values<Index>()[0];
  return *training_->steps;
}

const Plan& Trainer::plan() const { return training_->runner.plan(); }

const std::vector<Plan>& Trainer::candidate_plans() const { return training_->runner.candidates(); }

Placement Trainer::placement() const { return training_->runner.placement(); }

TrainingState Trainer::state() const {
  TrainingState whole = position();
  whole.optimizer = read_whole(optimizer_sources());
  return whole;
}

void Trainer::restore(const TrainingState& state) { restore(state, sources_of(state.optimizer)); }

TrainingState Trainer::position() const {
  const std::vector<double> totals = training_->totals.values<double>();
  return {steps(), totals[0], totals[1]};
}

TensorSources Trainer::optimizer_sources() const { return training_->updater.sources(); }

void Trainer::restore(const TrainingState& position, const TensorSources& optimizer) {
  if (position.step < 0) throw InputError(fmt::format("a training cannot be at step {}", position.step));
  training_->updater.load(optimizer);
  training_->step_counter.write(Array({1}, std::vector{position.step}));
  training_->totals.write(Array({2}, std::vector{position.loss_sum, position.correct}));
  training_->steps = position.step;
}

}  // namespace yoke
