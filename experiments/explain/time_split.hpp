#pragma once

#include "yoke/runtime/trace/trace.hpp"

namespace yoke::detail {

/// Where a worker's microseconds went, on average over the workers that ran tasks. Each part has its own timestamps.
struct TimeSplit {
  double compute = 0;     ///< in tasks
  double transfers = 0;   ///< copying a task's data, or waiting for it
  double scheduling = 0;  ///< from when a task could start until it did, and releasing its successors
  double waiting = 0;     ///< the next task needed another's result, or was not submitted yet

  double sum() const { return compute + transfers + scheduling + waiting; }
  /// Adds `other` times `weight`.
  void add(const TimeSplit& other, double weight);
};

/// Splits the time from the first task's being ready to the last one's end.
TimeSplit split_time(const Timeline& timeline);

}  // namespace yoke::detail
