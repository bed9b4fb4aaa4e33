#pragma once

#include "console.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/training/search_job.hpp"
#include "yoke/training/training_job.hpp"

namespace yoke::cli {

/// The position, rate and time left of a training: a line that is redrawn on a terminal, and elsewhere a plain line
/// for every half minute that passes without other output.
class ProgressBar {
 public:
  explicit ProgressBar(const Console& console);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  void update(const TrainingProgress& progress);
  void update(const SearchProgress& progress);
  /// Makes room for another line.
  void clear();

 private:
  bool is_due(double samples_done);
  void show(const std::string& position, double fraction, double samples_done, double samples_left);
  void draw(const std::string& position, double fraction, const std::string& pace);

  const Console& console_;
  bool on_terminal_, is_drawn_ = false;
  std::optional<double> samples_at_start_;
  detail::Stopwatch since_start_, since_shown_;
};

}  // namespace yoke::cli
