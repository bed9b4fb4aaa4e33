#pragma once

#include "yoke/schedulers/policy.hpp"

namespace yoke::detail {

/// Plays a step that repeats as StarPU would: a task that becomes ready gets a worker, its data sets out for there, and
/// each worker runs what it was given. It sees only plain data, and no clock. Memories are numbered from zero, which is
/// the host's.
class StepSimulator {
 public:
  /// How a policy departs from dmda. Either member may be empty.
  struct Schedule {
    /// For each task and memory, microseconds to add when workers are compared; infinite where the task may not go.
    std::vector<double> handicaps;
    std::vector<double> priorities;
  };
  /// The microseconds of a step whose values start where the step before left them.
  struct Steady {
    double time;                ///< infinite if a task cannot run
    double copying;             ///< on all links together
    std::vector<int> memories;  ///< where each task last ran
  };

  StepSimulator(const Step& step, const std::vector<Worker>& workers);

  int memories() const { return static_cast<int>(nodes_.size()); }
  /// The task's candidates that work in this memory; there may be none.
  const std::vector<Candidate>& candidates(int task, int memory) const { return candidates_[task][memory]; }
  double copy_time(std::size_t bytes, int from, int to) const;

  Steady steady_step(const Schedule& schedule) const;

 private:
  class Player;
  /// A copy takes a fixed time and a time for each byte.
  struct Link {
    double latency_us = 0, byte_us = 0;
    bool occupies_worker = false;  ///< only a GPU copies in the background
  };

  const Step& step_;
  const std::vector<Worker>& workers_;
  std::vector<unsigned> nodes_{0};
  std::vector<Link> links_;
  std::vector<std::vector<std::vector<Candidate>>> candidates_;
  std::vector<double> handing_out_;           // the part of each task's overhead that passes before it reaches a worker
  std::vector<std::vector<int>> successors_;  // one that is no later than its task is in the next step
};

}  // namespace yoke::detail
