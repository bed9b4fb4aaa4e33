#pragma once

#include <cstdint>

#include "yoke/codelets/support/bf16_cores.hpp"
#include "yoke/codelets/support/launch.cuh"

// A warp's product of bf16 fragments, from Ampere on. Thread t holds, of each 8 x 8 block of a fragment, the row t / 4
// and the two columns from 2 (t % 4).
namespace yoke::detail {

using Bf16Pair = std::uint32_t;

__device__ inline Bf16Pair pair_of(float first, float second) {
#if __CUDA_ARCH__ >= 800
  Bf16Pair pair = 0;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  return pair;
#else
  return BFloat16(first).bits | Bf16Pair{BFloat16(second).bits} << 16;
#endif
}

/// c += a b, for a [16, 16] as the blocks (0,0), (1,0), (0,1), (1,1), b [16, 8] transposed, and c [16, 8].
__device__ inline void multiply_add([[maybe_unused]] float (&c)[4], [[maybe_unused]] const Bf16Pair (&a)[4],
                                    [[maybe_unused]] Bf16Pair b0, [[maybe_unused]] Bf16Pair b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#endif
}

/// Starts a copy from global to shared memory, which `await_copies` ends.
__device__ inline void copy_or_clear_16_bytes([[maybe_unused]] void* to, [[maybe_unused]] const void* from,
                                              [[maybe_unused]] bool copies) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(static_cast<unsigned>(__cvta_generic_to_shared(to))),
      "l"(from), "r"(copies ? 16 : 0)
      : "memory");
#endif
}

__device__ inline void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

/// Loads four blocks from shared memory. Thread t gives the address of row t % 8 of block t / 8.
template <bool Transposes>
__device__ void load_blocks([[maybe_unused]] Bf16Pair (&blocks)[4], [[maybe_unused]] const BFloat16* row) {
#if __CUDA_ARCH__ >= 800
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(row));
  if constexpr (Transposes) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(blocks[0]), "=r"(blocks[1]), "=r"(blocks[2]), "=r"(blocks[3])
                 : "r"(address)
                 : "memory");
  }
#endif
}

}  // namespace yoke::detail
