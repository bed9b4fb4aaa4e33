#pragma once

#include <functional>

#include "yoke/runtime/task.hpp"

namespace yoke::detail {

/// Shortens a step to one call for each footprint, so that a thousand equal layers are timed as one.
///
/// Whatever read a dropped call's results reads those of its equal, so real values still flow from the batch to the
/// loss. A repeat stays only if its results cannot be replaced like that. Calls that are not `wanted` are dropped too,
/// and nothing replaces their results. No run is left empty.
std::vector<Run> distinct_calls(std::vector<Run> runs, const std::function<bool(const Call&)>& wanted);

}  // namespace yoke::detail
