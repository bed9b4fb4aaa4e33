#include "yoke/training/trial_run.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/host_futures.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"
#include "yoke/schedulers/planner/planner.hpp"
#include "yoke/training/checkpoint_checks.hpp"

namespace yoke::detail {
namespace {

/// A trial is submitted in chunks of about this many microseconds on its fastest worker.
constexpr double chunk_time = 4000;

}  // namespace

SearchContext::SearchContext(const Model& example, const TrainingData& data, const TrainOptions& options, Index trials)
    : example_(example),
      data_(data),
      training_(example, data.train, {options.batch, options.shuffle, options.seed, options.augment}),
      fills_cores_(2 * trials > std::ranges::count(example.runtime().workers(), Device::cpu, &Worker::device)) {
  if (data.validation.size() > 0)
    validation_.emplace(example, data.validation, Feed::Options{.batch = options.batch, .training = false});
}

SearchContext::Plans& SearchContext::plans_for(const TrainOptions& options) {
  Plans& plans = plans_[{options.batch, options.optimizer, options.momentum != 0, options.clip_norm.has_value(),
                         options.label_smoothing != 0}];
  if (plans.training) return plans;

  // Whole batches need no sums between workers, so they are cut only if cores would otherwise be idle.
  const std::string shards = fills_cores_ ? "1" : "auto", forced = PlanSettings(PlanOptions{}).shards;
  const TrainingStep step(example_, training_feed(options), options);
  plans.training.emplace(step.workload(), step.feed.batch(), step.feed.remainder(),
                         PlanOptions{.shards = forced == "auto" ? shards : forced}, training_trial_budget);
  if (const auto feed = validation_feed(options)) {
    const ScoringStep scoring(example_, *feed);
    plans.validation.emplace(scoring.workload(), feed->batch(), feed->remainder(), PlanOptions{.shards = shards},
                             evaluation_trial_budget);
  }
  return plans;
}

Feed SearchContext::training_feed(const TrainOptions& options) const {
  return training_.reordered(options.batch, options.seed);
}

std::optional<Feed> SearchContext::validation_feed(const TrainOptions& options) const {
  return validation_ ? std::optional(validation_->reordered(options.batch, 0)) : std::nullopt;
}

Scores SearchContext::validate(const Model& model, Index batch) const {
  // With one plan to choose from, nothing is timed beside the other trials.
  return score(evaluate(model, data_.validation, {batch, {Grain::step, "1"}}), data_.validation, data_.preprocessing);
}

Index SearchContext::capacity() const {
  // With a few trials for each worker, the next one's weights arrive while it runs another.
  constexpr std::size_t trials_per_worker = 4;
  const Engine& engine = *example_.runtime().engine();
  std::size_t memory = engine.host_memory(), each = 1;
  for (int worker = 0; worker < std::ssize(engine.workers()); ++worker)
    memory = std::min(memory, engine.memory_of(worker));
  for (const auto& [shape, plans] : plans_) each = std::max(each, plans.training->own_bytes());
  return static_cast<Index>(std::clamp<std::size_t>(memory / 4 / each, 1, trials_per_worker * engine.workers().size()));
}

int SearchContext::streams() const {
  int most = 0;
  for (const auto& [shape, plans] : plans_) most = std::max(most, plans.training->streams());
  return most;
}

TrialRun::TrialRun(Trial trial, const Model& model, const RunOptions& options, SearchContext& context, Lane lane)
    : trial_(std::move(trial)),
      lane_(lane),
      context_(context),
      options_(options),
      choice_(options.choice),
      training_(model, context.training_feed(options.train), options.train),
      execution_(model.runtime().engine(), model.runtime().devices()) {
  SearchContext::Plans& plans = context.plans_for(options.train);
  add_pass(training_, *plans.training, options.choice.follows_epochs() ? 1 : options.train.epochs);
  // The devices can sum the loss and the accuracy while other trials are fed. Any other metric needs the outputs.
  if (plans.validation && !options.choice.metric && !options.choice.follows_epochs())
    add_pass(validation_.emplace(model, *context.validation_feed(options.train)), *plans.validation, 1);
}

template <class Step>
void TrialRun::add_pass(const Step& step, SharedPlan& plan, int epochs) {
  const Feed& feed = step.feed;
  const Workload workload = step.workload();
  passes_.push_back(
      {.step_counter = step.step_counter,
       .totals = step.totals,
       .samples = feed.samples(),
       .batch = feed.batch(),
       .steps_per_epoch = feed.steps_per_epoch(),
       .last_step = epochs * feed.steps_per_epoch(),
       .steps_per_chunk = std::lround(std::clamp(chunk_time / plan.plan().expected_step_us, 1.0, 1000.0)),
       .full = plan.compile(workload, execution_, feed.batch(), lane_),
       .short_last = feed.remainder() > 0 ? plan.compile(workload, execution_, feed.remainder(), lane_) : Program()});
}

bool TrialRun::advance() {
  constexpr std::size_t chunks_in_flight = 2;  // the second is ready the moment that the first ends
  note_epochs();
  while (!chunks_.empty() && is_ready(chunks_.front())) chunks_.pop_front();
  const bool goes_on = !has_ended_early_ && !execution_.failure();
  for (Pass& pass : passes_) {
    while (goes_on && pass.step < pass.last_step && chunks_.size() < chunks_in_flight) submit_chunk(pass);
  }

  const auto is_read = [](const Pass& pass) { return pass.epoch_totals.empty() || is_ready(pass.epoch_totals.back()); };
  if (!chunks_.empty() || !std::ranges::all_of(passes_, is_read) ||
      !std::ranges::all_of(final_weights_, [](const auto& named) { return is_ready(named.second); })) {
    return true;
  }
  return !conclude();
}

void TrialRun::submit_chunk(Pass& pass) {
  // An execution blocks its submitter at 512 tasks.
  constexpr std::size_t most_tasks = 128;
  const Index full_steps = pass.samples / pass.batch, end = std::min(pass.step + pass.steps_per_chunk, pass.last_step);
  for (std::size_t tasks = 0; pass.step < end && tasks < most_tasks;) {
    const Index in_epoch = pass.step % pass.steps_per_epoch;
    const Program& program = in_epoch < full_steps ? pass.full : pass.short_last;
    const bool can_repeat = in_epoch < full_steps && program.tasks.size() == 1;
    // An epoch is cut into even tasks, so that its last is not a stub.
    const Index left = full_steps - in_epoch;
    const Index count = can_repeat ? divide_up(left, divide_up(left, pass.steps_per_chunk)) : 1;
    execution_.submit(program, static_cast<int>(count));
    tasks += program.tasks.size();
    pass.step += count;
    if (pass.step % pass.steps_per_epoch == 0) pass.epoch_totals.push_back(take_later(pass.totals));
  }
  chunks_.push_back(when_written(pass.step_counter));
  if (&pass != &passes_[0] || pass.step < pass.last_step) return;

  // No loss scores the last update, so only the weights can show that it went wrong.
  for (const ModelParameter& parameter : model().parameters())
    final_weights_[parameter.name] = read_later(parameter.tensor);
}

void TrialRun::note_epochs() {
  auto& totals = passes_[0].epoch_totals;
  for (; !totals.empty() && is_ready(totals.front()); totals.pop_front()) {
    const Scores scores = mean_of(totals.front().get(), passes_[0]);
    if (has_ended_early_ || execution_.failure()) continue;
    if (std::isfinite(scores.loss)) {
      ++trial_.epochs;
      trial_.loss = scores.loss;
      trial_.accuracy = scores.accuracy;
    } else {
      end_as(Trial::Status::diverged, fmt::format("the loss became {} in epoch {}",
                                                  std::isnan(scores.loss) ? "NaN" : "infinite", trial_.epochs + 1));
    }
  }
}

/// False if another epoch follows.
bool TrialRun::conclude() {
  note_epochs();
  if (has_ended_early_) return true;
  try {
    execution_.wait();
    StateDict weights;
    for (auto& [name, values] : std::exchange(final_weights_, {})) weights[name] = values.get();
    if (const auto name = find_not_finite(sources_of(weights))) {
      end_as(Trial::Status::diverged, fmt::format("{} holds NaN or infinity", *name));
      return true;
    }
    if (validation_) trial_.validation = mean_of(passes_[1].epoch_totals.front().get(), passes_[1]);
    if ((options_.choice.metric || options_.choice.follows_epochs()) && judge_epoch()) return false;
  } catch (const std::exception& error) {
    end_as(Trial::Status::failed, error.what());
    return true;
  }
  trial_.status = Trial::Status::finished;
  if (trial_.validation && !std::isfinite(trial_.validation->loss)) {
    trial_.validation.reset();
    end_as(Trial::Status::diverged, "the validation loss is not finite");
  }
  return true;
}

/// Whether the training goes on.
bool TrialRun::judge_epoch() {
  const Scores scores = context_.validate(model(), options_.train.batch);
  const bool is_best = choice_.offer(trial_.epochs - 1, scores, model());
  if (is_best) trial_.best_epoch = trial_.epochs - 1;
  if (is_best || options_.choice.keep == Keep::last || !trial_.validation) trial_.validation = scores;
  const bool goes_on = trial_.epochs < options_.train.epochs && !choice_.has_lost_patience(trial_.epochs);
  if (goes_on) passes_[0].last_step += passes_[0].steps_per_epoch;
  if (!goes_on) choice_.finish(training_.model);
  return goes_on;
}

Scores TrialRun::mean_of(const Array& totals, const Pass& pass) const {
  const auto samples = static_cast<double>(pass.samples);
  const bool has_accuracy = model().architecture().has_accuracy();
  return {pass.samples, totals.as<double>()[0] / samples, has_accuracy ? totals.as<double>()[1] / samples : NAN};
}

void TrialRun::end_as(Trial::Status status, std::string reason) {
  trial_.status = status;
  trial_.reason = std::move(reason);
  abandon();
}

void TrialRun::abandon() {
  has_ended_early_ = true;
  execution_.fail(std::make_exception_ptr(Error("the trial was abandoned")));
}

TrainingState TrialRun::state() const {
  return {.step = steps_submitted(), .optimizer = read_whole(training_.updater.sources())};
}

double TrialRun::samples_submitted() const {
  const Pass& pass = passes_[0];
  return static_cast<double>(pass.step) * static_cast<double>(pass.samples) / static_cast<double>(pass.steps_per_epoch);
}

}  // namespace yoke::detail
