#pragma once

#include <atomic>
#include <cmath>

#include "yoke/runtime/models/store.hpp"

namespace yoke::detail {

/// What one piece of work has cost on one kind of worker, in microseconds. Lock-free: a lost update does no harm.
class Estimate {
 public:
  bool known() const { return samples_ >= needed_samples; }
  /// NaN until known, which makes dmda try the work on this kind of worker.
  double value() const { return known() ? value_.load() : NAN; }
  void set(double value);
  void forget();
  /// Follows the measurements slowly, so that one that was disturbed changes no placement, but gives up its value
  /// after a few in a row that are far from it.
  void observe(double value);
  /// Goes a short way down to `value`, for work that has just run on another kind of worker.
  void relax_towards(double value);

 private:
  friend class Store<Estimate>;
  static constexpr std::string_view file_prefix = "timings";
  static constexpr int needed_samples = 3, most_surprises = 4;

  std::atomic<double> value_ = NAN;
  std::atomic<int> samples_ = 0, surprises_ = 0;
  std::atomic<bool> changed_ = false;
};

/// The history-based performance models: an Estimate for each footprint and kind of worker, kept between runs.
///
/// StarPU reads them through a cost function. Its own history models warn about and flush the entries of tasks of a few
/// microseconds, and abort on a file that a killed process left truncated.
using History = Store<Estimate>;

}  // namespace yoke::detail
