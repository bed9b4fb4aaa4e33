#pragma once

#include "yoke/experiments/sweep/sweep_results.hpp"

namespace yoke::detail {

struct SweepFigure {
  std::string name;  ///< for its file; it holds nothing that the user wrote
  std::string svg, caption;
};

/// The charts that compare one model's configurations: bars of the time per step, and for each key with three or more
/// numbers, lines of the samples per second.
std::vector<SweepFigure> comparison_charts(const SweepResults& results, std::size_t model);

}  // namespace yoke::detail
