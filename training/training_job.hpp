#pragma once

#include "yoke/data/load.hpp"
#include "yoke/training/checkpoint.hpp"
#include "yoke/training/flags.hpp"
#include "yoke/training/scores.hpp"
#include "yoke/training/trainer.hpp"

namespace yoke {

/// A training from files to a checkpoint: what `yoke train` does.
struct TrainingJob {
  enum class IfExists { refuse, resume, overwrite };

  std::filesystem::path model_file;  ///< or a checkpoint to fine-tune
  Flags flags;                       ///< for the data and the training, such as "data" and "lr"
  PlanOptions plan;
  std::filesystem::path out;  ///< written after every epoch; empty to save nothing
  IfExists if_exists = IfExists::refuse;
};

struct EpochReport {
  EpochResult result;
  std::optional<Scores> validation;
};

/// Where a training stands.
struct TrainingProgress {
  Index step, steps_per_epoch;  ///< `step` counts over all epochs
  int epochs;
  Index samples;          ///< in an epoch
  detail::Metric metric;  ///< by which epochs are compared; a resumed training has that of its checkpoint
};

/// How a job tells its caller what happens. Each function is optional, and is called on the caller's thread.
struct TrainingListener {
  std::function<void(const Notes&)> notes;
  /// Called before each step or every few milliseconds. False finishes the steps in flight, saves and returns.
  std::function<bool(const TrainingProgress&)> go_on;
  /// Called once the epoch is saved.
  std::function<void(const EpochReport&, const TrainingProgress&)> after_epoch;
  /// Called when nothing is left to save, before the test. False skips the test.
  std::function<bool()> after_training;
};

/// What one call of `train` did. A resumed run does not count the work of earlier ones.
struct TrainingReport {
  std::vector<EpochReport> epochs;  ///< those that it finished
  TrainingProgress reached;
  Index steps = 0;
  bool stopped = false;
  double startup_seconds = 0;  ///< loading, starting StarPU and planning
  double train_seconds = 0;    ///< without saving, validation and the test
  std::vector<Worker> workers;
  Placement placement;
  Index bytes_moved = 0;  ///< between devices, during `train_seconds`
  Plan plan;
  std::optional<Scores> test;
  std::vector<std::string> classes;

  /// What the flags "keep" and "patience" came to.
  struct Choice {
    BestEpoch best;
    std::string metric;
    bool keeps_best, ended_early;
  };
  std::optional<Choice> choice;
};

/// Throws InputError before any training if the job cannot be done as given, and Error if it fails.
/// Under a launcher every rank calls it. Rank 0 alone saves, validates and tests, and is told of notes and epochs.
TrainingReport train(const TrainingJob& job, const TrainingListener& listener = {});

}  // namespace yoke
