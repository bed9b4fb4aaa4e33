#pragma once

#include <starpu.h>

// Moves of a handle's value that take their turn among the submitted tasks, and do not block. The simulator compiles
// them again for its own StarPU.
namespace yoke::detail {

/// A task, still to be submitted, that copies the value to a node once the last writer of `token` has ended.
starpu_task* prefetch_task(starpu_data_handle_t handle, starpu_data_handle_t token, unsigned node);
/// Copies the value to a node as soon as it has been written.
void share_handle(starpu_data_handle_t handle, unsigned node);
/// Leaves the value on the host, and frees its memory on a node.
void evict_handle(starpu_data_handle_t handle, unsigned node);

}  // namespace yoke::detail
