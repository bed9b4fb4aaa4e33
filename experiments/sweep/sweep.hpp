#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace yoke::detail {

/// Many trainings, compared: what `yoke sweep` does.
struct SweepJob {
  std::filesystem::path file, out;
  std::filesystem::path yoke;  ///< the `yoke` command, which trains unless the file names a program
  /// Is told of each run as it ends.
  std::function<void(const std::string& line)> say = [](const std::string&) {};
  /// Called every few milliseconds. False ends the run in progress, writes the results so far and returns.
  std::function<bool()> go_on = [] { return true; };
};

/// Counts of runs, with those of earlier calls.
struct SweepOutcome {
  std::size_t planned = 0, succeeded = 0, failed = 0;
};

/// Does the runs that `job.out` does not hold yet, and writes the tables, figures and report. A run that fails is a
/// row. Throws InputError for a bad file or a folder that holds something else, and Error if it cannot write.
SweepOutcome sweep(const SweepJob& job);

}  // namespace yoke::detail
