#include "yoke/training/search_job.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <list>
#include <thread>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/explained.hpp"
#include "yoke/runtime/support/scoped_variables.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/training/evaluation_parts.hpp"
#include "yoke/training/grid.hpp"
#include "yoke/training/job_files.hpp"
#include "yoke/training/training_inputs.hpp"
#include "yoke/training/trial_run.hpp"

namespace yoke {
namespace {

using namespace detail;

/// A small model's kernels use a fraction of a GPU, so several trials run on it side by side.
Runtime runtime_with_streams() {
  ScopedVariables variables;
  variables.set_default("STARPU_NWORKER_PER_CUDA", "16");
  // Beyond CUDA's default of eight queues, a copy would wait behind another stream's kernels.
  variables.set_default("CUDA_DEVICE_MAX_CONNECTIONS", "32");
  return Runtime();
}

/// All trials hold out the same samples, whatever their seeds.
Flags with_one_holdout(const SearchJob& job, Flags flags) {
  if (std::ranges::count(job.grid, "seed", &GridAxis::flag) && parse_flags(flags).load.validation > 0)
    flags.emplace("validation-seed", "0");
  return flags;
}

/// Finished trials come first: by the metric or the validation accuracy and then by loss, or without validation by
/// training loss.
struct RanksHigher {
  Metric metric;

  bool operator()(const Trial& a, const Trial& b) const {
    const auto key = [&](const Trial& trial) {
      if (trial.status != Trial::Status::finished) return std::tuple(true, 0.0, 0.0, trial.number);
      const Scores scores = trial.validation.value_or(Scores{.loss = trial.loss});
      return std::tuple(false, badness(metric, value_of(metric, scores)), scores.loss, trial.number);
    };
    return key(a) < key(b);
  }
};

/// Everything that is settled before StarPU starts.
struct SearchInputs {
  explicit SearchInputs(const SearchJob& job)
      : flags(job.flags),
        stated(job.model_file, flags),
        grid(job.grid, with_one_holdout(job, flags)),
        first(grid.options(0)) {
    require_data(first);
    require_holdout(job.flags, first);
    if (job.flags.contains("stream"))
      throw InputError("--stream does not apply to a search, which holds its data in memory");
    first.source.stream = Streaming::no;
    if (job.overwrite && job.out.empty()) throw InputError("--overwrite needs --out");
    if (!job.out.empty()) prepare_output(job.out, job.overwrite ? "" : "add --overwrite to replace it");
    start.emplace(stated, first);
    require_validation(first.choice, start->data());
  }

  Flags flags;
  StatedModel stated;
  Grid grid;
  RunOptions first;
  std::optional<TrainingInputs> start;
};

class SearchRun {
 public:
  SearchRun(const SearchJob& job, const SearchListener& listener, const SearchInputs& inputs)
      : job_(job),
        listener_(listener),
        inputs_(inputs),
        grid_(inputs.grid),
        data_(inputs.start->data()),
        runtime_(runtime_with_streams()),
        example_(first_model(0)),
        context_(example_, data_, inputs.first.train, grid_.size()),
        ranks_higher_{inputs.first.choice.metric.value_or(example_.architecture().has_accuracy() ? Metric::accuracy
                                                                                                 : Metric::loss)} {
    for (Index number = 0; number < grid_.size(); ++number) {
      const TrainOptions options = grid_.options(number).train;
      explained("the trial " + grid_.describe(number), [&] { return Updater(example_, options); });
      samples_left_ += samples_of(options);
    }
    for (Index number = 0; number < grid_.size(); ++number) context_.plans_for(grid_.options(number).train);
    // Trials that start together end together, so even waves leave no last wave that is too small for the machine.
    width_ = divide_up(grid_.size(), divide_up(grid_.size(), context_.capacity()));
    announce();
  }

  SearchReport run() {
    train();
    if (has_unsaved_best_) save();
    std::ranges::sort(report_.trials, ranks_higher_);
    report_.ranked_by =
        data_.validation.size() == 0 ? "training loss" : "validation " + to_string(ranks_higher_.metric);
    report_.planned = grid_.size();
    report_.workers = runtime_.workers();
    report_.emulated = runtime_.emulated();
    const bool may_test = !listener_.after_training || listener_.after_training();
    if (may_test && best_ && !report_.stopped && data_.test.size() > 0) {
      const Index batch = grid_.options(best_->trial().number).train.batch;
      report_.test = score_in_parts(best_->model(), data_.test, data_.preprocessing, {batch});
    }
    return std::move(report_);
  }

 private:
  Model first_model(Index number) const {
    const RunOptions options = grid_.options(number);
    return inputs_.start->first_model(runtime_, {options.precision, options.train.seed});
  }

  double samples_of(const TrainOptions& options) const {
    return static_cast<double>(options.epochs) * static_cast<double>(data_.train.size());
  }

  void announce() const {
    Notes notes{
        {fmt::format("model: {} parameters, in {}", example_.parameter_count(), to_string(example_.precision())),
         fmt::format("trials: {}, {} at a time", grid_.size(), width_)}};
    if (data_.validation.size() == 0)
      notes.warnings.emplace_back("training loss rewards overfitting; add --validation 0.1 to rank on unseen samples");
    if (job_.out.empty())
      notes.warnings.emplace_back("nothing will be saved; add --out model.safetensors to keep the best model");
    if (listener_.notes) listener_.notes(notes);
  }

  void train() {
    constexpr double seconds_between_saves = 10;
    const Engine::Awake awake(*runtime_.engine());
    const Index moved_before = runtime_.counters().bytes_moved;
    const double streams = context_.streams();
    const Stopwatch watch;
    while (std::ssize(report_.trials) < grid_.size()) {
      report_.stopped = listener_.go_on && !listener_.go_on(progress());
      if (report_.stopped) break;
      // Starting them one by one keeps the others fed meanwhile.
      const bool has_room = std::ssize(running_) < width_ && started_ < grid_.size();
      has_room ? start(started_++) : std::this_thread::sleep_for(std::chrono::milliseconds(1));
      if (streams > 0) stream_sharers_ = std::max(running_.size() / streams, 1.0);
      for (auto run = running_.begin(); run != running_.end();) {
        if ((*run)->advance()) {
          ++run;
        } else {
          retire(std::move(*run));
          run = running_.erase(run);
        }
      }
      if (has_unsaved_best_ && since_saved_.seconds() > seconds_between_saves) save();
    }
    for (const auto& run : running_) run->abandon();
    for (auto& run : std::exchange(running_, {})) retire(std::move(run));
    report_.train_seconds = watch.seconds();
    report_.bytes_moved = runtime_.counters().bytes_moved - moved_before;
  }

  SearchProgress progress() const {
    double running = 0;
    for (const auto& run : running_) running += run->samples_submitted();
    return {std::ssize(report_.trials), grid_.size(), samples_done_ + running, samples_left_ - running};
  }

  void start(Index number) {
    int lane = 0;
    while (std::ranges::count(running_, lane, &TrialRun::lane) > 0) ++lane;
    running_.push_back(std::make_unique<TrialRun>(Trial{number, grid_.settings(number)}, first_model(number),
                                                  grid_.options(number), context_, Lane{lane, &stream_sharers_}));
  }

  void retire(std::unique_ptr<TrialRun> run) {
    const Trial& trial = report_.trials.emplace_back(run->trial());
    const Placement placement = run->placement();
    report_.cpu_tasks += placement.tasks_on("cpu");
    report_.cuda_tasks += placement.tasks_on("cuda");
    report_.steps += run->steps_submitted();
    samples_done_ += run->samples_submitted();
    samples_left_ -= samples_of(grid_.options(trial.number).train);
    if (trial.status != Trial::Status::finished) return;
    if (listener_.after_trial) listener_.after_trial(trial, run->model());
    if (best_ && !ranks_higher_(trial, best_->trial())) return;
    best_ = std::move(run);
    has_unsaved_best_ = !job_.out.empty();
  }

  void save() {
    const TrainingState state = best_->state();
    save_run(job_.out, best_->model(), state, sources_of(state.optimizer), grid_.options(best_->trial().number), data_,
             best_->choice());
    has_unsaved_best_ = false;
    since_saved_ = {};
  }

  const SearchJob& job_;
  const SearchListener& listener_;
  const SearchInputs& inputs_;
  const Grid& grid_;
  const TrainingData& data_;
  Runtime runtime_;
  Model example_;
  SearchContext context_;
  RanksHigher ranks_higher_;
  Index width_ = 0, started_ = 0;
  double samples_done_ = 0, samples_left_ = 0;  // not counting what the running trials have done
  std::atomic<double> stream_sharers_ = 1;
  std::list<std::unique_ptr<TrialRun>> running_;
  std::unique_ptr<TrialRun> best_;
  bool has_unsaved_best_ = false;
  Stopwatch since_saved_;
  SearchReport report_;
};

}  // namespace

SearchReport search(const SearchJob& job, const SearchListener& listener) {
  const Stopwatch watch;
  const SearchInputs inputs(job);
  if (listener.notes) listener.notes(inputs.start->data().notes);
  SearchRun run(job, listener, inputs);
  const double startup_seconds = watch.seconds();
  SearchReport report = run.run();
  report.startup_seconds = startup_seconds;
  return report;
}

}  // namespace yoke
