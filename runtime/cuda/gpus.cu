#include <starpu.h>

#include "yoke/runtime/cuda/cuda_check.cuh"
#include "yoke/runtime/cuda/gpus.hpp"

namespace yoke::detail {
namespace {

constexpr int oldest_architecture = 75;

/// Built for the same GPUs as all of Yoke's kernels.
__global__ void empty_kernel() {}

std::string fault_of(Gpu& gpu) {
  cudaDeviceProp properties{};
  if (const cudaError_t status = cudaGetDeviceProperties(&properties, gpu.device)) return cudaGetErrorString(status);
  gpu.name = properties.name;
  const int architecture = properties.major * 10 + properties.minor;
  const std::string target = "sm_" + std::to_string(architecture);
  if (architecture < oldest_architecture)
    return "it is " + target + ", and Yoke needs sm_" + std::to_string(oldest_architecture) + " or later";

  cudaError_t status = cudaSetDevice(gpu.device);
  if (status == cudaSuccess) status = cudaFree(nullptr);
  cudaFuncAttributes attributes{};
  if (status == cudaSuccess) status = cudaFuncGetAttributes(&attributes, empty_kernel);
  std::size_t total_bytes = 0;
  if (status == cudaSuccess) status = cudaMemGetInfo(&gpu.free_bytes, &total_bytes);

  const std::string rebuild = "build Yoke on this machine, or with the preset 'portable'";
  switch (status) {
    case cudaSuccess:
      return "";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
      return "this build has no kernels for " + target + "; " + rebuild;
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorJitCompilerNotFound:
      return "the driver cannot compile this build's kernels for " + target + "; update it, or " + rebuild;
    default:
      return std::string("it cannot start (") + cudaGetErrorString(status) + ")";
  }
}

}  // namespace

VisibleGpus visible_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return {count};
  return {.why_none = std::string("no GPU was found (") + cudaGetErrorString(status) + ")"};
}

Gpu try_gpu(int device) {
  Gpu gpu{device};
  gpu.fault = fault_of(gpu);
  return gpu;
}

std::vector<std::string> gpu_identities() {
  const int count = visible_gpus().count;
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
