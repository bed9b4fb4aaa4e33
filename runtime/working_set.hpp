#pragma once

#include "yoke/runtime/task.hpp"

namespace yoke::detail {

/// The memory that a step's tasks need in order to keep all their data on one device.
std::size_t working_set(std::span<const TaskLayout> layouts);

/// The part of it that they write, which leaves out the data set.
std::size_t bytes_written(std::span<const TaskLayout> layouts);

/// The part of a device's memory that plans count on. The rest is for the libraries' workspaces.
constexpr std::size_t usable(std::size_t memory) { return memory / 10 * 8; }

/// The temporaries with handles that each step writes whole before reading them, whose old values are worth nothing.
std::vector<std::shared_ptr<Storage>> disposable_temporaries(std::span<const TaskLayout> layouts);

}  // namespace yoke::detail
