#pragma once

#include <cstdint>

#include <cuda/ptx>

#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {

inline constexpr int most_cluster_blocks = 16;

/// The largest cluster of a kernel that this GPU runs when every block takes all the shared memory that it may.
struct ClusterLimits {
  int blocks = 0;  ///< zero if the GPU has no clusters
  std::size_t shared_bytes = 0;
};

/// Also lifts the kernel's default limits.
template <class... Parameters>
const ClusterLimits& cluster_limits(CudaContext& context, void (*kernel)(Parameters...), unsigned threads) {
  return context.cached(reinterpret_cast<std::uintptr_t>(kernel), [&] {
    if (!is_built_for_hopper(context, kernel)) return ClusterLimits{};
    int device = 0, bytes = 0, blocks = 0;
    cudaFuncAttributes attributes{};
    check(cudaGetDevice(&device), "cudaGetDevice");
    check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device), "cudaDeviceGetAttribute");
    check(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes");
    bytes -= static_cast<int>(attributes.sharedSizeBytes);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes), "cudaFuncSetAttribute");
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1), "cudaFuncSetAttribute");
    const cudaLaunchConfig_t config{most_cluster_blocks, threads, static_cast<std::size_t>(bytes), context.stream()};
    check(cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config), "cudaOccupancyMaxPotentialClusterSize");
    return ClusterLimits{std::min(blocks, +most_cluster_blocks), static_cast<std::size_t>(bytes)};
  });
}

/// Lets the blocks of a cluster write into each other's shared memory, round after round. It lives in shared memory.
/// Every block sends to all in each round, and receives one round before it sends the next; two buffers that take turns
/// are then never overwritten early. A cluster of one block needs no Hopper.
///
/// Each value announces its own arrival, because a barrier across the cluster would also wait for the blocks' accesses
/// to global memory, which takes longer than a whole round.
class ClusterExchange {
 public:
  /// Called by all threads. What they wrote to shared memory before is visible afterwards.
  __device__ void open(int blocks) {
    if (blocks == 1) return __syncthreads();
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x < 2) cuda::ptx::mbarrier_init(&arrivals_[threadIdx.x], 1);
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
#endif
  }

  /// Writes `value` to `block`'s copy of the shared variable at `place`.
  template <class T>
  __device__ void send(int blocks, int round, int block, T* place, T value) {
    if (blocks == 1) {
      *place = value;
      return;
    }
#if __CUDA_ARCH__ >= 900
    cuda::ptx::st_async(static_cast<T*>(__cluster_map_shared_rank(place, block)), value,
                        static_cast<std::uint64_t*>(__cluster_map_shared_rank(&arrivals_[round & 1], block)));
#endif
  }

  /// Called by all threads. Waits until `bytes` have come from all blocks together.
  __device__ void receive(int blocks, int round, unsigned bytes) {
    if (blocks == 1) return __syncthreads();
#if __CUDA_ARCH__ >= 900
    using namespace cuda::ptx;
    std::uint64_t* arrivals = &arrivals_[round & 1];
    if (threadIdx.x == 0) mbarrier_arrive_expect_tx(sem_release, scope_cta, space_shared, arrivals, bytes);
    while (!mbarrier_try_wait_parity(sem_acquire, scope_cluster, arrivals, round >> 1 & 1)) {
    }
#endif
  }

  /// Called by all threads after the last round, since a block must outlive the writes that it takes part in. Returns
  /// when all blocks have come this far.
  __device__ void close(int blocks) {
#if __CUDA_ARCH__ >= 900
    if (blocks == 1) return;
    __cluster_barrier_arrive_relaxed();
    __cluster_barrier_wait();
#endif
  }

 private:
  std::uint64_t arrivals_[2];
};

}  // namespace yoke::detail
