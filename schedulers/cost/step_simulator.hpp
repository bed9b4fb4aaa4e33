#pragma once

#include <cstdint>

#include "yoke/schedulers/policy.hpp"

namespace yoke::detail {

/// Plays a step's tasks in order on given memories, keeping track of when workers are idle and where values are.
/// Memories are numbered from zero.
class StepSimulator {
 public:
  StepSimulator(const Step& step, const std::vector<Worker>& workers);

  int memories() const { return static_cast<int>(nodes_.size()); }
  /// The task's candidates that work in this memory; there may be none.
  const std::vector<Candidate>& candidates(int task, int memory) const { return candidates_[task][memory]; }
  double copy_time(int handle, int from, int to) const {
    return copy_times_[(handle * memories() + from) * memories() + to];
  }

  /// Goes back to time zero, with every value everywhere.
  void reset();
  /// When the task would end if it were played next.
  double finish_time(int task, int memory) const { return slot_for(task, memory).end; }
  void play(int task, int memory);
  /// The time per step once the placement repeats, so that values start where the step before left them.
  double steady_time(const std::vector<int>& memory_of_task);

 private:
  struct Value {
    double written = 0, last_used = 0;
    int home = 0;                               ///< where it was written
    std::uint64_t present = ~std::uint64_t{0};  ///< a bit for each memory that has it
  };
  struct Slot {
    int worker;
    double end, copying;
  };

  Slot slot_for(int task, int memory) const;

  const Step& step_;
  std::vector<unsigned> nodes_;
  std::vector<std::vector<std::vector<Candidate>>> candidates_;
  std::vector<double> copy_times_;

  std::vector<Value> values_;
  std::vector<double> idle_from_;
  double end_ = 0, copying_ = 0;
};

}  // namespace yoke::detail
