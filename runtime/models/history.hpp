#pragma once

#include <atomic>
#include <cmath>
#include <map>
#include <mutex>
#include <string>

#include "yoke/runtime/models/cache.hpp"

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

 private:
  friend class History;
  static constexpr int needed_samples = 3, most_surprises = 4;

  std::atomic<double> value_ = NAN;
  std::atomic<int> samples_ = 0, surprises_ = 0;
  std::atomic<bool> changed_ = false;
};

/// The history-based performance models: an Estimate for each footprint and kind of worker, kept between runs.
///
/// StarPU reads them through a cost function. Its own history models warn about and flush the entries of tasks of a few
/// microseconds, and abort on a file that a killed process left truncated.
class History {
 public:
  History(Cache cache, bool forget);

  /// The address is stable. `description` is for people who read the file.
  Estimate& at(std::uint64_t key, std::string_view description);
  /// Merges what changed into the file, which other processes may have written meanwhile.
  void save();
  /// Makes every estimate unknown, here and in the file.
  void reset();

 private:
  struct Entry {
    Estimate estimate;
    std::string description;
  };

  void load();

  Cache cache_;
  std::string file_;
  std::mutex mutex_;
  std::map<std::uint64_t, Entry> entries_;
};

}  // namespace yoke::detail
