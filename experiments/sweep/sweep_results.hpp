#pragma once

#include "yoke/experiments/report/charts.hpp"
#include "yoke/experiments/report/markup.hpp"
#include "yoke/experiments/sweep/sweep_run.hpp"

namespace yoke::detail {

/// A cell's number, or NaN.
double number_in(const RunRow& row, const std::string& column);

/// What a sweep has measured so far.
struct SweepResults {
  const Sweep& sweep;
  std::vector<std::optional<RunRow>> rows;  ///< in the order of running: every configuration, and then all again

  const Configuration& configuration_of(std::size_t run) const {
    return sweep.configurations[run % sweep.configurations.size()];
  }
  /// The runs of a configuration that succeeded.
  std::vector<RunRow> successes(std::size_t configuration) const;
  /// The median and range of a column over `successes`.
  Measure measure(std::size_t configuration, const std::string& column) const;
  /// The configuration with the most samples per second, for each model that has a result.
  std::vector<std::size_t> fastest_of_each_model() const;
  /// A row for each finished run, as in results.csv.
  TextTable table() const;
};

}  // namespace yoke::detail
