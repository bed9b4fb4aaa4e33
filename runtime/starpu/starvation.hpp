#pragma once

#include <cstddef>

// StarPU retries an allocation for ever, and offers no way to fail the task that needs it. Yoke compares sizes before
// it submits, but the system may refuse less: under a ulimit, or when another process fills the GPU.
namespace yoke::detail::starvation {

/// Memory was allocated or freed.
void note_relief();
/// A task started (1) or ended (-1).
void note_running(int change);
/// Returns the microseconds for which refusals have gone on with nothing else happening. After a few seconds it ends
/// the process, with status 1 and the cause.
double note_refusal(std::size_t bytes, bool on_gpu);

}  // namespace yoke::detail::starvation
