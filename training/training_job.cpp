#include "yoke/training/training_job.hpp"

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/launcher.hpp"
#include "yoke/runtime/mpi/ranks.hpp"
#include "yoke/runtime/support/explained.hpp"
#include "yoke/runtime/support/output_claim.hpp"
#include "yoke/runtime/support/spellings.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/training/checkpoint_checks.hpp"
#include "yoke/training/evaluation_parts.hpp"
#include "yoke/training/job_files.hpp"
#include "yoke/training/training_inputs.hpp"

namespace yoke {
namespace {

using namespace detail;
namespace fs = std::filesystem;
using IfExists = TrainingJob::IfExists;

/// The checkpoint to go on from, if there is one.
std::optional<CheckpointSources> open_output(const TrainingJob& job) {
  if (job.out.empty()) {
    if (job.if_exists == IfExists::refuse) return std::nullopt;
    throw InputError(fmt::format("--{} needs --out", job.if_exists == IfExists::resume ? "resume" : "overwrite"));
  }
  const bool may_exist = job.if_exists != IfExists::refuse;
  const std::string_view remedy = may_exist ? "" : "add --resume to go on from it, or --overwrite to replace it";
  const bool exists =
      !decided_by_rank_0("opening --out", [&] { return prepare_output(job.out, remedy) ? "exists" : ""; }).empty();
  if (!exists || job.if_exists == IfExists::overwrite) return std::nullopt;
  allow_reading(job.out);
  return open_checkpoint(job.out);
}

/// A run may go on at a place that lacks its test data.
bool forget_missing_test(LoadOptions& options) {
  std::error_code ignored;
  if (options.test.empty() || options.test.string().starts_with(spellings::synthetic) ||
      fs::exists(options.test, ignored))
    return false;
  options.test = options.test_labels = "";
  return true;
}

/// Everything that is settled before StarPU starts.
struct JobInputs {
  explicit JobInputs(const TrainingJob& job) {
    Flags flags = job.flags;
    const StatedModel stated(job.model_file, flags);
    options = parse_flags(flags);
    earlier = open_output(job);
    const std::string cannot_resume = "cannot resume " + job.out.string();
    if (earlier) {
      explained(cannot_resume, [&] {
        if (!earlier->checkpoint.run)
          throw InputError("it holds no training state; train from its weights with --init");
        options = resumed_options(earlier->checkpoint.run->flags, flags);
      });
    }
    require_data(options);
    if (job.flags.contains("momentum") && options.train.optimizer != Optimizer::sgd)
      throw InputError("--momentum applies only to --optimizer sgd");
    require_holdout(job.flags, options);
    if (job.flags.contains("metric") && !options.choice.follows_epochs())
      throw InputError("--metric needs --keep best or --patience");
    options.train.plan = job.plan;

    if (earlier && !job.flags.contains("test") && forget_missing_test(options.load))
      notes.warnings.push_back("the run's --test data is gone: " + earlier->checkpoint.run->flags.at("test"));
    if (earlier) {
      explained(cannot_resume, [&] { start.emplace(stated, options, &*earlier); });
    } else {
      start.emplace(stated, options);
    }
    require_validation(options.choice, start->data());
  }

  /// An open checkpoint would keep its room on the disk after it has been replaced.
  void close_files() {
    earlier.reset();
    start->close_weights();
  }

  RunOptions options;
  std::optional<CheckpointSources> earlier;
  std::optional<TrainingInputs> start;
  Notes notes;
};

class JobRun {
 public:
  JobRun(const TrainingJob& job, const TrainingListener& listener, const JobInputs& inputs)
      : job_(job),
        listener_(listener),
        options_(inputs.options),
        data_(inputs.start->data()),
        model_(inputs.start->first_model(Runtime(), {options_.precision, options_.train.seed})),
        choice_(options_.choice),
        trainer_(model_, data_.train, options_.train) {
    if (inputs.earlier) {
      explained(job.out.string(), [&] {
        choice_.restore(*inputs.earlier, model_);
        trainer_.restore(inputs.earlier->checkpoint.run->state, inputs.earlier->optimizer);
      });
    }
    is_out_of_patience_ = choice_.has_lost_patience(epochs_done());
    if (rank() > 0) return;
    if (data_.validation.size() > 0) validator_.emplace(model_, data_.validation, evaluate_options());
    announce(inputs.earlier.has_value());
  }

  TrainingReport run() {
    const Index first_step = trainer_.steps();
    while (!is_finished() && !report_.stopped) run_epoch();
    report_.reached = progress(trainer_.steps());
    report_.steps = trainer_.steps() - first_step;
    report_.workers = model_.runtime().workers();
    report_.placement = trainer_.placement();
    report_.plan = trainer_.plan();
    report_.classes = data_.train.classes;
    if (choice_.best())
      report_.choice = {*choice_.best(), to_string(options_.choice.of_epochs()), options_.choice.keep == Keep::best,
                        is_out_of_patience_ && epochs_done() < options_.train.epochs};
    choice_.finish(model_);
    const bool may_test = !listener_.after_training || listener_.after_training();
    if (may_test && rank() == 0 && !report_.stopped && data_.test.size() > 0)
      report_.test = score_in_parts(model_, data_.test, data_.preprocessing, evaluate_options());
    return report_;
  }

 private:
  Index epochs_done() const { return trainer_.steps() / trainer_.steps_per_epoch(); }
  bool is_finished() const { return epochs_done() >= options_.train.epochs || is_out_of_patience_; }

  TrainingProgress progress(Index step) const {
    return {step, trainer_.steps_per_epoch(), options_.train.epochs, data_.train.size(), options_.choice.of_epochs()};
  }

  /// A batch that suits training needs less memory without the backward pass, so it suits evaluation too.
  EvaluateOptions evaluate_options() const { return {.batch = options_.train.batch}; }

  void announce(bool is_resumed) const {
    Notes notes{{fmt::format("model: {} parameters, in {}", model_.parameter_count(), to_string(options_.precision))}};
    const Index epoch = epochs_done();
    if (job_.out.empty()) {
      notes.warnings.emplace_back("nothing will be saved; add --out model.safetensors to keep the model");
    } else if (is_resumed && is_finished()) {
      notes.remarks.push_back(fmt::format("{} has already finished its {} epochs", job_.out.string(), epoch));
    } else if (is_resumed) {
      notes.remarks.push_back(fmt::format("resuming {} after {} epochs and {} steps", job_.out.string(), epoch,
                                          trainer_.steps() % trainer_.steps_per_epoch()));
    } else if (job_.if_exists == IfExists::resume) {
      notes.remarks.push_back(fmt::format("{} does not exist yet, so this run starts afresh", job_.out.string()));
    }
    if (listener_.notes) listener_.notes(notes);
  }

  void run_epoch() {
    const Index epoch_start = trainer_.steps() - trainer_.steps() % trainer_.steps_per_epoch();
    const Index moved_before = model_.runtime().counters().bytes_moved;
    const EpochResult result = trainer_.run_epoch(
        [&](Index step) { return !listener_.go_on || listener_.go_on(progress(epoch_start + step)); });
    report_.bytes_moved += model_.runtime().counters().bytes_moved - moved_before;
    report_.train_seconds += result.seconds;
    report_.stopped = !result.finished;

    // An epoch's last update is not scored by any loss, so only the weights can show that it went wrong.
    const bool chooses = options_.choice.follows_epochs() && !report_.stopped;
    if (rank() == 0 && (!job_.out.empty() || is_finished() || chooses)) require_finite();
    if (!chooses) save();
    if (report_.stopped) return;
    EpochReport& epoch = report_.epochs.emplace_back(EpochReport{result});
    if (validator_) epoch.validation = score(validator_->run(), data_.validation, data_.preprocessing);
    if (chooses) choose(epoch);
    if (listener_.after_epoch && rank() == 0) listener_.after_epoch(epoch, progress(trainer_.steps()));
  }

  void choose(const EpochReport& epoch) {
    is_out_of_patience_ = !decided_by_rank_0("choosing an epoch", [&] {
                             choice_.offer(epoch.result.epoch, *epoch.validation, model_);
                             save();
                             return choice_.has_lost_patience(epochs_done()) ? "stop" : "";
                           }).empty();
  }

  void require_finite() const {
    if (const auto name = find_not_finite(model_.sources()))
      throw Error(fmt::format("training diverged: {} holds NaN or infinity; lower --lr, or add --clip-norm", *name));
  }

  void save() const {
    if (rank() == 0 && !job_.out.empty())
      save_run(job_.out, model_, trainer_.position(), trainer_.optimizer_sources(), options_, data_, choice_);
  }

  const TrainingJob& job_;
  const TrainingListener& listener_;
  const RunOptions& options_;
  const TrainingData& data_;
  Model model_;
  EpochChoice choice_;
  bool is_out_of_patience_ = false;
  Trainer trainer_;
  std::optional<Evaluator> validator_;
  TrainingReport report_;
};

}  // namespace

TrainingReport train(const TrainingJob& job, const TrainingListener& listener) {
  const Stopwatch watch;
  TrainingReport report;
  together("ending its training", [&] {
    JobInputs inputs(job);
    if (listener.notes && rank() == 0) {
      listener.notes(inputs.start->data().notes);
      listener.notes(inputs.notes);
    }
    JobRun run(job, listener, inputs);
    inputs.close_files();
    const double startup_seconds = watch.seconds();
    report = run.run();
    report.startup_seconds = startup_seconds;
  });
  return report;
}

}  // namespace yoke
