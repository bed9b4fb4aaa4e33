// The part of the CUDA runtime that starting and stopping StarPU calls, for LD_PRELOAD. STAND_IN_GPUS has a letter for
// each GPU. What would disturb a GPU's other users is reported on stderr.

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <cuda_runtime_api.h>

namespace {

enum Gpu : char {
  good = 'g',
  mostly_taken = 't',
  nearly_full = 'n',
  full = 'f',
  filled_meanwhile = 'm',
  volta = 'v',
  without_kernels = 'k',
  old_driver = 'd'
};

constexpr std::size_t gibibyte = 1 << 30, total_bytes = 16 * gibibyte;
thread_local int current = 0;

std::string_view gpus() { return std::getenv("STAND_IN_GPUS"); }

cudaError_t use_context() {
  std::fprintf(stderr, "stand-in: context on GPU %d\n", current);
  return gpus()[current] == full ? cudaErrorMemoryAllocation : cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
cudaError_t cudaGetDeviceCount(int* count) {
  std::fputs("stand-in: CUDA started\n", stderr);
  *count = static_cast<int>(gpus().size());
  return gpus().empty() ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaDeviceReset() {
  std::fprintf(stderr, "stand-in: reset of GPU %d\n", current);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  std::snprintf(properties->name, sizeof properties->name, "Stand-in %d", device);
  properties->major = gpus()[device] == volta ? 7 : 8;
  properties->totalGlobalMem = total_bytes;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  current = device;
  return use_context();
}

cudaError_t cudaGetDevice(int* device) {
  *device = current;
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, const void*) {
  if (gpus()[current] == without_kernels) return cudaErrorNoKernelImageForDevice;
  return gpus()[current] == old_driver ? cudaErrorUnsupportedPtxVersion : cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const char gpu = gpus()[current];
  *free = gpu == nearly_full ? 20'000'000 : gpu == mostly_taken ? 2 * gibibyte : total_bytes;
  *total = total_bytes;
  return use_context();
}

cudaError_t cudaMalloc(void** memory, std::size_t) {
  *memory = &current;  // nothing is ever copied
  return gpus()[current] == filled_meanwhile || gpus()[current] == nearly_full ? cudaErrorMemoryAllocation
                                                                               : use_context();
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) {
  *can = 0;
  return cudaSuccess;
}

cudaError_t cudaFree(void*) { return use_context(); }
cudaError_t cudaHostRegister(void*, std::size_t, unsigned) { return use_context(); }
cudaError_t cudaHostUnregister(void*) { return cudaSuccess; }
cudaError_t cudaMemset(void*, int, std::size_t) { return cudaSuccess; }
cudaError_t cudaMemcpy(void*, const void*, std::size_t, cudaMemcpyKind) { return cudaSuccess; }
cudaError_t cudaMemcpyPeer(void*, int, const void*, int, std::size_t) { return cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int*, cudaDeviceAttr, int) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t*, unsigned) { return use_context(); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t*, unsigned) { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t) { return cudaSuccess; }
// NOLINTEND(readability-identifier-naming)
