#include <starpu.h>

#include "yoke/runtime/cuda/cuda_check.cuh"
#include "yoke/runtime/cuda/gpus.hpp"

namespace yoke::detail {

std::vector<std::string> gpu_identities() {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess) return {};
  std::vector<std::string> identities(count);
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
    for (const char byte : properties.uuid.bytes) identities[device] += std::to_string(byte) + " ";
  }
  return identities;
}

void use_a_gpu_of_starpu() {
  const int worker = starpu_worker_get_by_type(STARPU_CUDA_WORKER, 0);
  int device = 0;
  if (worker >= 0 && cudaGetDevice(&device) == cudaSuccess &&
      starpu_worker_get_by_devid(STARPU_CUDA_WORKER, device) < 0)
    cudaSetDevice(starpu_worker_get_devid(worker));
}

}  // namespace yoke::detail
