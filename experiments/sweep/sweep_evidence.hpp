#pragma once

#include "yoke/experiments/sweep/sweep_results.hpp"
#include "yoke/runtime/trace/trace.hpp"

namespace yoke::detail {

/// The range of a measure, as a share of its median.
inline double spread_of(const Measure& measure) { return (measure.high - measure.low) / measure.value; }

/// Sentences on how far the repeats let configurations be compared. None if they agree well.
std::vector<std::string> noise_warnings(const SweepResults& results);

/// The pairs of configurations that differ in one setting, and whose times per step overlap.
TextTable unsafe_comparisons(const SweepResults& results);

/// How a scheduler's predictions compare with the times that the tasks took.
struct PredictionCheck {
  TextTable table;     ///< the tasks that take the most time
  double error = NAN;  ///< the sum of all differences, as a share of the sum of all times
};
PredictionCheck check_predictions(const Timeline& timeline);

}  // namespace yoke::detail
