#pragma once

#include <utility>

#include <cublas_v2.h>
#include <cudnn.h>

#include "yoke/runtime/cuda/cuda_check.cuh"

namespace yoke {

inline void check(cublasStatus_t status, std::string_view what) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw Error(std::string(what) + " failed in cuBLAS: " + cublasGetStatusString(status));
}

inline void check(cudnnStatus_t status, std::string_view what) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw Error(std::string(what) + " failed in cuDNN: " + cudnnGetErrorString(status));
}

/// Owns a handle of CUDA or one of its libraries, such as `Owned<cudaEvent_t, cudaEventDestroy>`.
template <class Handle, auto Destroy>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Owned& operator=(Owned&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Owned() {
    if (handle_) Destroy(handle_);
  }

  operator Handle() const { return handle_; }
  /// For the function that creates the handle.
  Handle* out() { return &handle_; }

 private:
  Handle handle_ = nullptr;
};

namespace detail {
using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
}  // namespace detail

}  // namespace yoke
