#pragma once

#include <cstdint>
#include <functional>

#include "yoke/schedulers/policy.hpp"

namespace yoke::detail {

/// Plays a step's tasks in the order of their submission, keeping track of when workers are idle and where values
/// are. It sees only plain data, and no clock. Memories are numbered from zero, which is the host's.
class StepSimulator {
 public:
  /// What a worker costs besides the times of its tasks.
  struct WorkerModel {
    double task_us = 5;    ///< from one task's end to the start of one that depends on it
    double handle_us = 0;  ///< more for each handle
  };
  /// The microseconds of a step that repeats, so that values start where the step before left them.
  struct Steady {
    double time;     ///< infinite if a task cannot run
    double copying;  ///< of all workers together
  };

  /// There is one model for each worker.
  StepSimulator(const Step& step, const std::vector<Worker>& workers, std::vector<WorkerModel> models);

  int memories() const { return static_cast<int>(nodes_.size()); }
  /// The task's candidates that work in this memory; there may be none.
  const std::vector<Candidate>& candidates(int task, int memory) const { return candidates_[task][memory]; }
  double copy_time(int handle, int from, int to) const;

  /// Goes back to time zero, with every value everywhere.
  void reset();
  /// When the task would end if it were played next.
  double finish_time(int task, int memory) const { return slot_for(task, memory).end; }
  void play(int task, int memory);
  /// dmda's rule: the memory in which the task would end first.
  int earliest_memory(int task) const;
  /// Plays a few steps from time zero, and asks `memory_of` about each task when its turn comes.
  Steady steady_step(const std::function<int(int task)>& memory_of);

 private:
  struct Value {
    double written = 0, last_used = 0;
    int home = 0;                               ///< a memory that has it
    std::uint64_t present = ~std::uint64_t{0};  ///< a bit for each memory that has it
  };
  struct Slot {
    int worker;
    double ready, handed_out, end, copying;
  };

  Slot slot_for(int task, int memory) const;

  const Step& step_;
  std::vector<WorkerModel> models_;
  std::vector<unsigned> nodes_{0};
  std::vector<std::vector<std::vector<Candidate>>> candidates_;

  std::vector<Value> values_;
  std::vector<double> idle_from_;
  Slot last_{};
  double end_ = 0, copying_ = 0;
};

}  // namespace yoke::detail
