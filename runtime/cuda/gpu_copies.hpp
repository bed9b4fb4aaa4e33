#pragma once

#include <starpu.h>

// A task may end while a GPU still runs its tail (see `TaskEnds`), so every copy to or from a GPU must wait for that.
// Defined only in a CUDA build: call these under `if constexpr (with_cuda)`.
namespace yoke::detail {

/// Adds the asynchronous copies of a `StorageInterface`, which wait on their stream.
void add_gpu_copies(starpu_data_copy_methods& methods);

/// Blocks until the tails on a memory node are done.
void await_tails(unsigned node);

}  // namespace yoke::detail
