#pragma once

#include <optional>
#include <string_view>

#include "yoke/runtime/codelet.hpp"

namespace yoke::detail {

/// What a Placement calls the updates of state that does not fit in the GPU.
inline constexpr std::string_view offloaded_update = "offloaded update";
/// Likewise for the tasks that convert the host's weights before they travel.
inline constexpr std::string_view working_copy = "working copy";

/// The phase that a task's name in a file stands for: `forward` for "0.forward", and `other` for "0.norm". There is
/// none unless it names a task of one layer.
constexpr std::optional<Phase> parse_phase(std::string_view task) {
  const std::size_t dot = task.rfind('.');
  if (dot == std::string_view::npos) return std::nullopt;
  const std::string_view pass = task.substr(dot + 1);
  return pass == "forward"    ? Phase::forward
         : pass == "backward" ? Phase::backward
         : pass == "sum"      ? Phase::sum
         : pass == "update"   ? Phase::update
                              : Phase::other;
}

}  // namespace yoke::detail
