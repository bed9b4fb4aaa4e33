#pragma once

#include <memory>

#include "yoke/runtime/cuda/cuda_libraries.cuh"

struct CUgreenCtx_st;  // NOLINT(readability-identifier-naming)

namespace yoke::detail {

/// Some of a GPU's multiprocessors, as a CUDA green context. Parts of the same size are the same multiprocessors.
class GpuPart {
 public:
  /// Throws InputError if the GPU cannot be divided so.
  GpuPart(int device, int multiprocessors);

  /// A stream, owned by the caller, whose kernels run on this part alone.
  cudaStream_t new_stream() const;

 private:
  std::shared_ptr<CUgreenCtx_st> context_;
};

}  // namespace yoke::detail
