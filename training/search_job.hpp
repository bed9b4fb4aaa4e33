#pragma once

#include "yoke/data/source.hpp"
#include "yoke/layers/model.hpp"
#include "yoke/training/trial.hpp"

namespace yoke {

/// A flag of `yoke train`, and the values to try for it.
struct GridAxis {
  std::string flag;
  std::vector<std::string> values;
};

/// A training for each point of a grid, all at once over one copy of the data: what `yoke search` does.
struct SearchJob {
  std::filesystem::path model_file;
  Flags flags;  ///< as a TrainingJob's; they hold for every trial
  std::vector<GridAxis> grid;
  std::filesystem::path out;  ///< for the best trial's checkpoint; empty to save nothing
  bool overwrite = false;
};

/// Where a search stands. Samples count once for each trial and epoch.
struct SearchProgress {
  Index trials_ended, trials;
  double samples_done, samples_left;
};

/// How a search tells its caller what happens. Each function is optional, and is called on the caller's thread.
struct SearchListener {
  std::function<void(const Notes&)> notes;
  /// Called about every millisecond. False drops the unfinished trials, saves the best of the others and returns.
  std::function<bool(const SearchProgress&)> go_on;
  /// Called as each trial finishes, with its final weights.
  std::function<void(const Trial&, const Model&)> after_trial;
  /// Called when nothing is left to save, before the test. False skips the test.
  std::function<bool()> after_training;
};

/// What one call of `search` did.
struct SearchReport {
  /// Those that were started: the finished ones, best first, and then the others in the grid's order.
  std::vector<Trial> trials;
  Index planned = 0;      ///< the size of the grid
  std::string ranked_by;  ///< "training loss", or "validation" and a metric
  bool stopped = false;
  Index steps = 0;             ///< over all trials
  double startup_seconds = 0;  ///< loading, starting StarPU and planning
  double train_seconds = 0;    ///< from making the first trial to the end of the last
  Index cpu_tasks = 0, cuda_tasks = 0, bytes_moved = 0;
  std::vector<Worker> workers;
  bool emulated = false;
  std::optional<Scores> test;  ///< of the best trial

  /// None if no trial finished.
  const Trial* best() const {
    return !trials.empty() && trials[0].status == Trial::Status::finished ? trials.data() : nullptr;
  }
};

/// Throws InputError before any training if the job cannot be done as given. A trial that diverges or fails is
/// reported, not thrown. If this starts StarPU and STARPU_NWORKER_PER_CUDA is unset, each GPU gets several streams.
SearchReport search(const SearchJob& job, const SearchListener& listener = {});

}  // namespace yoke
