#pragma once

#include <array>
#include <mutex>

#include "yoke/runtime/cuda/cuda_libraries.cuh"

namespace yoke::detail {

/// Tells StarPU when a task has ended whose kernels run on another stream than StarPU's.
///
/// StarPU takes some tenths of a millisecond to get from a task that moves data to the next. A task may therefore end
/// while its last calls, its tail, still run. Later kernels follow the tail on the same stream, and `await_tails` makes
/// later transfers follow it too.
class TaskEnds {
 public:
  /// Must be made on the thread of a worker of the GPU with this memory node.
  explicit TaskEnds(unsigned node);
  ~TaskEnds();

  /// The task ends with what has been queued on `kernels`.
  void end_task(cudaStream_t kernels);

  // Or, in this order:
  void prepare_tail();
  /// May be captured in a graph.
  void start_tail(cudaStream_t kernels);
  void end_task_before_tail(cudaStream_t kernels);

  /// Holds a stream, or else the calling thread, until the tails of the tasks that have ended on a node are done.
  static void await_tails(unsigned node, cudaStream_t transfers);

 private:
  unsigned node_;
  std::mutex mutex_;
  Event task_end_, tail_start_, tail_end_, earlier_tail_end_;
  bool has_tail_ = false;  // whether the two events of the latest tail have been queued
};

}  // namespace yoke::detail
