#pragma once

#include <filesystem>

#include "yoke/runtime/trace/trace.hpp"

namespace yoke::detail {

struct TracedSteps {
  Timeline timeline;
  Placement placement;
};

/// Up to three steps from near the end of the training in a file that YOKE_TRACE wrote. Throws InputError if it is no
/// such file, or holds no whole step.
TracedSteps read_last_steps(const std::filesystem::path& file);

}  // namespace yoke::detail
