#pragma once

#include <string_view>

struct starpu_sched_policy;  // NOLINT(readability-identifier-naming): StarPU's
struct starpu_task;          // NOLINT(readability-identifier-naming): StarPU's

// Workers take their tasks in a fixed order. A GPU that a step overflows would then stand still whenever an update's
// state is on its way from the host. So during such steps, a worker prefers the tasks that have their data, and of
// those the one with the highest priority.
namespace yoke::detail {

void set_overflowing(bool is_overflowing);

/// StarPU's dmda, but for that order. Null for its other policies, which run as they are.
starpu_sched_policy* overlapping_version_of(std::string_view name);

// The hooks with which a policy that only chooses workers gets that order.
int push_to_worker(starpu_task* task, int worker);
starpu_task* pop_from_worker(unsigned context);
void note_task_end(starpu_task* task, unsigned context);

}  // namespace yoke::detail
