#pragma once

#include "yoke/runtime/trace/trace.hpp"

namespace yoke::detail {

/// A Gantt chart of a few steps, with a row for each GPU, and for each core and link that was used. A stripe under
/// a task has the colour of its shard, and a line comes from the last task that it waited for on another worker.
std::string gantt_svg(const Timeline& timeline, std::string_view title);

}  // namespace yoke::detail
