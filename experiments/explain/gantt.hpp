#pragma once

#include "yoke/runtime/trace/trace.hpp"

namespace yoke::detail {

/// A Gantt chart of a few steps, with a row for each worker and one for each link that carried data.
std::string gantt_svg(const Timeline& timeline, std::string_view title);

}  // namespace yoke::detail
