#pragma once

#include "yoke/schedulers/memory/problem.hpp"

namespace yoke::detail::memory {

/// How long a task must last to hide the gap between two tasks, and so how far ahead transfers start.
inline constexpr double shortest_piece_us = 2000;

/// In microseconds.
struct StepTime {
  double step;
  double updates_on_cores, updates_on_gpu;  ///< if either did all the updates of the host's state
  double visits;                            ///< the number of those updates that the GPU should take
};

/// Plays each GPU's calls beside its link, and then adds the time for which the next step waits for updates.
StepTime predict(const Problem& problem, const Solution& solution);

}  // namespace yoke::detail::memory
