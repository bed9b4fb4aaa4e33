#pragma once

#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/support/scoped_variables.hpp"

namespace yoke::detail {

/// Writes the described machine into `folder` as StarPU and SimGrid read it, and sets the variables that choose it.
void set_up_platform(const Engine& engine, const std::string& folder, ScopedVariables& variables);

}  // namespace yoke::detail
