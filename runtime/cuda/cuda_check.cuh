#pragma once

#include <string>

#include <cuda_runtime.h>

#include "yoke/runtime/error.hpp"

namespace yoke {

/// Throws Error if a CUDA call failed. `what` names the call.
inline void check(cudaError_t status, std::string_view what) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // StarPU aborts if it finds the error still pending
  throw Error(std::string(what) + " failed on the GPU: " + cudaGetErrorString(status));
}

}  // namespace yoke
