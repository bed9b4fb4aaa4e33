#pragma once

#include "yoke/schedulers/memory/problem.hpp"

namespace yoke::detail::memory {

/// How long a task must last to hide the gap between two tasks, and so how far ahead transfers start.
inline constexpr double shortest_piece_us = 2000;

/// In microseconds.
struct StepTime {
  /// What dmda is told of an update that suits either side; see Run.
  struct Terms {
    double visit = 0, slack = 0;
  };

  double step;
  double passes;                            ///< forward and backward, if they never waited for an update
  double updates_on_cores, updates_on_gpu;  ///< if either did all the updates of the host's state
  std::vector<Terms> terms;                 ///< by call
};

/// Plays each GPU's calls beside its link, shares the updates of the host's state between the cores and the GPU, and
/// adds the time for which the next step waits for them.
StepTime predict(const Problem& problem, const Solution& solution);

}  // namespace yoke::detail::memory
