#pragma once

#include "yoke/schedulers/planner/cut.hpp"

namespace yoke::detail {

/// Cuts a step that overflows a device's `memory` into tasks between which StarPU can evict. Several fit at once, so
/// that one's data arrives while another runs. Each whole-batch call becomes a task too, which lets a layer's update
/// start early and run where its optimiser state is.
Cut cut_into_pieces(Cut cut, std::size_t memory);

/// The memory that a call needs as a task of its own.
std::size_t bytes_needed(const Call& call);

}  // namespace yoke::detail
