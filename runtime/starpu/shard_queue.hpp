#pragma once

#include <deque>
#include <mutex>

struct starpu_task;  // NOLINT(readability-identifier-naming)

namespace yoke::detail {

/// Hands the shards of one step to equal cores as these become free. dmda would deal them all out at once, and the step
/// would wait for the slowest core's share. Thread-safe.
class ShardQueue {
 public:
  /// As many tasks as there are `workers` are left to the scheduler.
  explicit ShardQueue(std::size_t workers) : unqueued_(workers) {}

  /// In place of starpu_task_submit. The tasks must not depend on each other.
  int submit(starpu_task* task);
  /// Tells that a worker has ended one of the tasks, and gives it the next.
  void release(int worker);

 private:
  struct Waiting {
    starpu_task *task, *gate;
  };

  void hand_out(std::unique_lock<std::mutex> lock);

  std::size_t unqueued_;
  std::mutex mutex_;
  std::deque<Waiting> waiting_;
  std::deque<int> free_workers_;
};

}  // namespace yoke::detail
