#pragma once

#include "yoke/schedulers/memory/step_time.hpp"

namespace yoke::detail::memory {

/// Cuts a solution into tasks. A GPU's calls form a chain of pieces, which end wherever enough has to come or go, so
/// that one piece's data arrives while another runs. The updates of each layer on the host are a task.
Cut cut_into_pieces(const Problem& problem, const Solution& solution, const StepTime& time,
                    const std::shared_ptr<Engine>& engine);

}  // namespace yoke::detail::memory
