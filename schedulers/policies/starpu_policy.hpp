#pragma once

#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/schedulers/plan.hpp"

namespace yoke::detail {

/// The grain whose tasks the running policy expects; automatic if any will do.
Grain grain_of_policy(const Engine& engine);

}  // namespace yoke::detail
