#include "yoke/runtime/starpu/worker_order.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <vector>

#include <starpu.h>

namespace yoke::detail {
namespace {

std::atomic<bool> overflowing = false;

/// The tasks that one worker was given. Other threads touch them only under StarPU's lock for that worker.
struct alignas(64) Taken {
  std::vector<starpu_task*> waiting;  ///< in the policy's order
  int running = 0;                    ///< a GPU takes its next task before the last one has ended

  starpu_task* start(starpu_task* task) {
    if (task) ++running;
    return task;
  }
};
std::array<Taken, STARPU_NMAXWORKERS> taken_by_worker;

const starpu_sched_policy& predefined(std::string_view name) {
  starpu_sched_policy** policy = starpu_sched_get_predefined_policies();
  while ((*policy)->policy_name != name) ++policy;
  return **policy;
}

const starpu_sched_policy& dmda() {
  static const starpu_sched_policy& policy = predefined("dmda");
  return policy;
}

bool has_its_data(starpu_task* task) {
  const auto node = static_cast<int>(starpu_worker_get_local_memory_node());
  for (unsigned i = 0; i < STARPU_TASK_GET_NBUFFERS(task); ++i) {
    int is_valid = 0;
    starpu_data_query_status(STARPU_TASK_GET_HANDLE(task, i), node, nullptr, &is_valid, nullptr);
    if (STARPU_TASK_GET_MODE(task, i) & STARPU_R && !is_valid) return false;
  }
  return true;
}

starpu_task* most_pressing(Taken& taken) {
  const auto rank = [](starpu_task* task) { return std::pair(has_its_data(task), task->priority); };
  const auto best = std::ranges::max_element(taken.waiting, {}, rank);
  // A worker that waits for a task's data would hold up the task that the end of its present one releases.
  if (best == taken.waiting.end() || (taken.running > 0 && !has_its_data(*best))) return nullptr;
  starpu_task* const task = *best;
  taken.waiting.erase(best);
  return task;
}

starpu_task* pop_from_dmda(unsigned context) {
  Taken& taken = taken_by_worker[starpu_worker_get_id()];
  if (!overflowing && taken.waiting.empty()) return taken.start(dmda().pop_task(context));
  while (starpu_task* const task = dmda().pop_task(context)) taken.waiting.push_back(task);
  return pop_from_worker(context);
}

}  // namespace

void set_overflowing(bool is_overflowing) { overflowing = is_overflowing; }

starpu_sched_policy* overlapping_version_of(std::string_view name) {
  if (name != "dmda") return nullptr;
  static starpu_sched_policy policy = [] {
    starpu_sched_policy changed = dmda();
    changed.init_sched = predefined("dmdas").init_sched;  // which differs only in allowing priorities
    changed.pop_task = pop_from_dmda;
    changed.post_exec_hook = [](starpu_task* task, unsigned context) {
      note_task_end(task, context);
      dmda().post_exec_hook(task, context);
    };
    return changed;
  }();
  return &policy;
}

int push_to_worker(starpu_task* task, int worker) {
  if (starpu_get_prefetch_flag()) starpu_prefetch_task_input_for(task, worker);
  if (!overflowing) return starpu_push_local_task(worker, task, 1);
  starpu_worker_lock(worker);
  taken_by_worker[worker].waiting.push_back(task);
  starpu_wake_worker_locked(worker);
  starpu_push_task_end(task);
  starpu_worker_unlock(worker);
  return 0;
}

starpu_task* pop_from_worker(unsigned /*context*/) {
  Taken& taken = taken_by_worker[starpu_worker_get_id()];
  return taken.start(most_pressing(taken));
}

void note_task_end(starpu_task* /*task*/, unsigned /*context*/) {
  int& running = taken_by_worker[starpu_worker_get_id()].running;
  if (running > 0) --running;  // StarPU reports a team's task once for each context
}

}  // namespace yoke::detail
