#pragma once

#include <string>

struct starpu_task;  // NOLINT(readability-identifier-naming): StarPU's

namespace yoke::detail {

/// Gives a task that only some workers may run to each of them in turn, if the policy would stall or abort on it.
void bind_if_confined(starpu_task& task, const std::string& policy);

}  // namespace yoke::detail
