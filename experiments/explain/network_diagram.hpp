#pragma once

#include "yoke/layers/architecture.hpp"
#include "yoke/runtime/placement.hpp"

namespace yoke::detail {

/// The layers from top to bottom, each pass coloured by the devices that ran it, in proportion to their tasks.
std::string network_svg(const Architecture& architecture, const Placement& placement, std::string_view title);

}  // namespace yoke::detail
