#include "yoke/runtime/starpu/confined_tasks.hpp"

#include <atomic>
#include <vector>

#include <starpu.h>

#include "yoke/runtime/starpu/idle_workers.hpp"

namespace yoke::detail {

// These policies take the workers of one device to be interchangeable. The modular ones ask only the first whether it
// may run a task, and a queue whose first task is for another worker holds up the rest with nothing to wake them.
bool needs_free_tasks(const std::string& policy) { return policy.starts_with("modular-") || policy == "heteroprio"; }

void bind_if_confined(starpu_task& task, const std::string& policy) {
  if (!needs_free_tasks(policy)) return;
  std::vector<int> allowed;
  const int workers = static_cast<int>(starpu_worker_get_count());
  for (int worker = 0; worker < workers; ++worker) {
    if (holds_worker({task.workerids, task.workerids_len}, worker)) allowed.push_back(worker);
  }
  if (std::ssize(allowed) == workers) return;
  static std::atomic<std::size_t> turn = 0;
  task.execute_on_a_specific_worker = 1;
  task.workerid = allowed[turn++ % allowed.size()];
}

}  // namespace yoke::detail
