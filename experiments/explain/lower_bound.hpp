#pragma once

#include <algorithm>

#include "yoke/runtime/trace/trace.hpp"

namespace yoke::detail {

/// Microseconds that a step cannot be brought below. A task takes its measured time in a memory where it ran, and
/// its predicted time elsewhere.
struct LowerBound {
  double critical_path = 0;  ///< the longest chain of dependent tasks, each on its fastest worker
  double work = 0;           ///< all tasks, shared among the workers in proportion to their speed
  double transfers = 0;      ///< the copies on the busiest link; another placement may need fewer

  /// For any placement of the tasks.
  double value() const { return std::max(critical_path, work); }
};

/// For the program that takes most of the timeline's time.
LowerBound lower_bound(const Timeline& timeline);

}  // namespace yoke::detail
