#include "yoke/codelets/batch/augment.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

/// blockIdx.x is the sample, and blockIdx.y a part of its pixels.
template <class Stored, class T>
__global__ void augment_kernel(const Stored* features, In<T> scale, In<T> shift, In<Index> step, Out<T, 4> x,
                               Jitter jitter, BatchOrder order) {
  __shared__ Index sample;
  __shared__ ImageMove drawn;
  if (threadIdx.x == 0) {
    sample = order.sample(step[0], blockIdx.x);
    drawn = ImageMove::draw(jitter, order, step[0], blockIdx.x, x.extent(1), x.extent(2));
  }
  __syncthreads();
  const ImageMove move = drawn;
  const unsigned width = x.extent(2), pixels = x.extent(1) * width;
  const Stored* image = features + sample * pixels * x.extent(3);
  for (unsigned pixel = blockIdx.y * blockDim.x + threadIdx.x; pixel < pixels; pixel += gridDim.y * blockDim.x) {
    move.copy_pixel(image, scale, shift, x, blockIdx.x, pixel / width, pixel % width);
  }
}

}  // namespace

template <class T>
void GatherAugmented<T>::cuda(CudaContext& context, Untimed<In<void>> features, In<T> scale, In<T> shift,
                              In<Index> step, Out<T, 4> x, Jitter jitter, Untimed<BatchOrder> order) {
  const Index samples = x.extent(0), parts = divide_up(blocks_for(context, x.size() / x.extent(3)), samples);
  visit_dtype(features.value.dtype, [&]<class Stored>(Stored) {
    augment_kernel<<<dim3(samples, parts), block_threads, 0, context.stream()>>>(
        static_cast<const Stored*>(features.value.data), scale, shift, step, x, jitter, order.value);
  });
}

YOKE_INSTANTIATE(GatherAugmented);

}  // namespace yoke::detail
