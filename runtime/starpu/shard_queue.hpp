#pragma once

#include <deque>
#include <mutex>
#include <vector>

struct starpu_task;  // NOLINT(readability-identifier-naming)

namespace yoke::detail {

/// Hands the shards of one step to equal cores as these become free. dmda would deal them all out at once, and the step
/// would wait for the slowest core's share. Thread-safe.
class ShardQueue {
 public:
  explicit ShardQueue(const std::vector<int>& workers) : free_workers_(workers.begin(), workers.end()) {}

  /// In place of starpu_task_submit. The tasks must not depend on each other.
  int submit(starpu_task* task);
  /// Tells that a worker has ended one of the tasks, and gives it the next.
  void release(int worker);

 private:
  struct Waiting {
    starpu_task *task, *gate;
  };

  void bind_to_free_worker(starpu_task* task);
  void hand_out(std::unique_lock<std::mutex> lock);

  std::mutex mutex_;
  std::deque<Waiting> waiting_;
  std::deque<int> free_workers_;
};

}  // namespace yoke::detail
