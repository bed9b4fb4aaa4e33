#include "yoke/codelets/elementwise/copy.hpp"
#include "yoke/runtime/cuda/cuda_check.cuh"

namespace yoke::detail {

void CopyBytes::cuda(CudaContext& context, In<std::uint8_t> x, Out<std::uint8_t> y) {
  check(cudaMemcpyAsync(y.data, x.data, y.size(), cudaMemcpyDefault, context.stream()), name);
}

}  // namespace yoke::detail
