#pragma once

#include "yoke/experiments/sweep/sweep_results.hpp"

namespace yoke::detail {

struct TracedRun {
  std::size_t configuration;
  std::filesystem::path trace;  ///< what YOKE_TRACE wrote
};

/// Writes table.tex, figures/ and report.html.
void write_report(const SweepResults& results, const std::vector<TracedRun>& traces,
                  const std::filesystem::path& folder);

}  // namespace yoke::detail
