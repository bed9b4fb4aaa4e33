#include "yoke/runtime/starpu/shard_queue.hpp"

#include <starpu.h>

namespace yoke::detail {

int ShardQueue::submit(starpu_task* task) {
  std::unique_lock lock(mutex_);
  const bool has_worker = !free_workers_.empty();
  if (has_worker) bind_to_free_worker(task);
  lock.unlock();
  if (has_worker) return starpu_task_submit(task);

  // The task takes its place among the others now, but is not ready until an empty one has been submitted.
  starpu_task* gate = starpu_task_create();
  starpu_task_declare_deps_array(task, 1, &gate);
  if (const int status = starpu_task_submit(task); status != 0) return status;
  lock.lock();
  waiting_.push_back({task, gate});
  hand_out(std::move(lock));
  return 0;
}

void ShardQueue::release(int worker) {
  std::unique_lock lock(mutex_);
  free_workers_.push_back(worker);
  hand_out(std::move(lock));
}

void ShardQueue::bind_to_free_worker(starpu_task* task) {
  task->execute_on_a_specific_worker = 1;
  task->workerid = free_workers_.front();
  free_workers_.pop_front();
}

void ShardQueue::hand_out(std::unique_lock<std::mutex> lock) {
  if (waiting_.empty() || free_workers_.empty()) return;
  const auto [task, gate] = waiting_.front();
  waiting_.pop_front();
  bind_to_free_worker(task);
  lock.unlock();
  [[maybe_unused]] const int status = starpu_task_submit(gate);  // which needs no worker, and so cannot be refused
}

}  // namespace yoke::detail
