#pragma once

#include <string>

struct starpu_task;  // NOLINT(readability-identifier-naming): StarPU's

namespace yoke::detail {

/// Whether the policy would stall or abort on a task that only some workers may run.
bool needs_free_tasks(const std::string& policy);

/// Gives a task that only some workers may run to each of them in turn, under such a policy.
void bind_if_confined(starpu_task& task, const std::string& policy);

}  // namespace yoke::detail
