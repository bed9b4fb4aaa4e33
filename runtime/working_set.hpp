#pragma once

#include <algorithm>

#include "yoke/runtime/task.hpp"

namespace yoke::detail {

/// The memory that a step's tasks need in order to keep all their data on one device.
std::size_t working_set(std::span<const TaskLayout> layouts);

/// The part of it that they write, which leaves out the data set.
std::size_t bytes_written(std::span<const TaskLayout> layouts);

/// The part of a memory that plans count on. The rest is for the libraries' workspaces and code.
constexpr std::size_t usable(std::size_t memory) {
  return memory - std::clamp(std::size_t{1} << 30, memory / 10, memory / 5);
}

/// The part of that rest which tasks never get under a limit. It is for the libraries' code and cuBLAS's workspace.
constexpr std::size_t libraries_share(std::size_t memory) { return memory / 20; }

}  // namespace yoke::detail
