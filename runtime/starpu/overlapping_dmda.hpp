#pragma once

#include <string_view>

struct starpu_sched_policy;  // NOLINT(readability-identifier-naming): StarPU's

// dmda's workers take their tasks in order. A GPU that a step overflows would then stand still whenever an update's
// state is on its way from the host. So during such steps, a worker prefers the tasks that have their data, and of
// those the one with the highest priority.
namespace yoke::detail {

/// StarPU's dmda, but for that order. Null for its other policies, which run as they are.
starpu_sched_policy* overlapping_version_of(std::string_view name);

void set_overflowing(bool is_overflowing);

}  // namespace yoke::detail
