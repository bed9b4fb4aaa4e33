#include <starpu.h>

#include "schedulers/lopsided.hpp"

namespace yoke::test {

__global__ void lopsided_kernel(In<double> x, Out<double> y, Index cycles) {
  for (const Index start = clock64(); clock64() - start < cycles;) {
  }
  for (Index i = threadIdx.x; i < x.size(); i += blockDim.x) y[i] = x[i];
}

void LopsidedCopy::cuda(CudaContext& context, In<double> x, Out<double> y, int slow_worker) {
  constexpr Index cycles_per_ms = 2'000'000;
  lopsided_kernel<<<1, 32, 0, context.stream()>>>(x, y,
                                                  starpu_worker_get_id() == slow_worker ? delay_ms * cycles_per_ms : 0);
}

}  // namespace yoke::test
