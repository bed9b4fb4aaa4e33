#include <cstdio>
#include <mutex>

#include "yoke/codelets/support/bf16_cores.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

__global__ void empty_kernel() {}

}  // namespace

bool has_bf16_cores(CudaContext& context) {
  if (built_for(context, empty_kernel) >= 80) return true;
  static std::once_flag warned;
  std::call_once(warned, [] {
    std::fputs(
        "yoke: warning: this GPU, or the build's kernels for it, cannot multiply bf16; it stores bf16 and multiplies "
        "in f32\n",
        stderr);
  });
  return false;
}

}  // namespace yoke::detail
