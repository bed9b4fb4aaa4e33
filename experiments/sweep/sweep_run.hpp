#pragma once

#include <functional>
#include <optional>

#include "yoke/experiments/sweep/sweep_file.hpp"

namespace yoke::detail {

/// A run's cells of results.csv, by column. A figure that is not known has no cell.
using RunRow = std::map<std::string, std::string>;

/// The columns that follow the model, the varied keys and the repeat.
const std::vector<std::string>& result_columns();

inline bool succeeded(const RunRow& row) { return row.at("status") == "ok"; }
inline bool was_emulated(const RunRow& row) { return row.at("emulated") == "true"; }
/// What follows a time that is not that of real hardware.
inline const char* mark_of(const RunRow& row) {
  const bool was_simulated = row.contains("simulated") && row.at("simulated") == "true";
  return was_simulated ? " (simulated)" : was_emulated(row) ? " (emulated)" : "";
}

/// The variables among `environment` that change how Yoke runs, as "NAME=VALUE NAME=VALUE".
std::string relevant_variables(const RunSettings& environment);

/// Runs a sweep's trainings, each in a process of its own.
struct RunLauncher {
  const Sweep& sweep;
  std::filesystem::path yoke;     ///< the command that trains unless the sweep names a program
  std::filesystem::path scratch;  ///< an existing folder
  std::function<bool()> go_on;    ///< called every few milliseconds

  /// A failure is a row too. Gives nothing if `go_on` stopped the run. `overrides` win over the sweep's settings.
  std::optional<RunRow> run(const Configuration& configuration, RunSettings overrides) const;
  /// What the last run wrote to stderr.
  std::filesystem::path log() const { return scratch / "stderr"; }
};

}  // namespace yoke::detail
