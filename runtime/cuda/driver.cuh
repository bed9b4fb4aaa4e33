#pragma once

#include <cuda.h>

#include "yoke/runtime/cuda/cuda_check.cuh"

namespace yoke::detail {

/// What CUDA's runtime library lacks. Linking the driver would stop programs where there is none.
template <class Function>
Function* driver_function(const char* name, unsigned version) {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault), name);
  if (!function) throw Error(std::string("the GPU's driver has no ") + name);
  return reinterpret_cast<Function*>(function);
}

#define YOKE_DRIVER_SINCE(version, name)                                                           \
  [] {                                                                                             \
    static auto* const function = yoke::detail::driver_function<decltype(::name)>(#name, version); \
    return function;                                                                               \
  }()
#define YOKE_DRIVER(name) YOKE_DRIVER_SINCE(12'000, name)

}  // namespace yoke::detail

namespace yoke {

inline void check(CUresult status, std::string_view what) {
  if (status == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  YOKE_DRIVER(cuGetErrorString)(status, &reason);
  throw Error(std::string(what) + " failed on the GPU: " + (reason ? reason : "unknown error"));
}

}  // namespace yoke
