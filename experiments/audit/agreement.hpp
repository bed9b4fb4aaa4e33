#pragma once

#include "yoke/experiments/audit.hpp"
#include "yoke/schedulers/planner/workload.hpp"

namespace yoke::detail {

/// Runs each call of one step on two workers. Both get the inputs that `reference` computed, so rounding does not pile
/// up, and a difference belongs to the call that shows it. Calls that one of them cannot run are left out.
std::vector<Difference> compare_workers(const Workload& workload, Index batch, Grain grain, int reference, int other);

}  // namespace yoke::detail
