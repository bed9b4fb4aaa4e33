#include "yoke/codelets/gather.hpp"
#include "yoke/codelets/instantiate.hpp"
#include "yoke/codelets/launch.cuh"

namespace yoke::detail {
namespace {

/// blockIdx.x is the sample, and blockIdx.y a part of its pixels.
template <class Stored, class T>
__global__ void gather_kernel(const Stored* __restrict__ features, In<T> scale, In<T> shift, In<Index> step,
                              Out<T, 2> x, int channels, BatchOrder order) {
  __shared__ Index sample;
  if (threadIdx.x == 0) sample = order.sample(step[0], blockIdx.x);
  __syncthreads();
  const Index width = x.extent(1), pixels = width / channels;
  const Stored* from = features + sample * width;
  T* __restrict__ to = &x(blockIdx.x, 0);
  const bool is_uniform = scale.size() == 1;
  for (Index pixel = blockIdx.y * blockDim.x + threadIdx.x; pixel < pixels; pixel += gridDim.y * blockDim.x) {
    for (int c = 0; c < channels; ++c) {
      const Index i = pixel * channels + c, entry = is_uniform ? 0 : i;
      to[i] = static_cast<T>(from[c * pixels + pixel]) * __ldg(&scale[entry]) + __ldg(&shift[entry]);
    }
  }
}

}  // namespace

template <class T>
void GatherFeatures<T>::cuda(CudaContext& context, Untimed<In<void>> features, In<T> scale, In<T> shift, In<Index> step,
                             Out<T, 2> x, int channels, Untimed<BatchOrder> order) {
  const Index samples = x.extent(0), parts = divide_up(blocks_for(context, x.size() / channels), samples);
  visit_dtype(features.value.dtype, [&]<class Stored>(Stored) {
    gather_kernel<<<dim3(samples, parts), block_threads, 0, context.stream()>>>(
        static_cast<const Stored*>(features.value.data), scale, shift, step, x, channels, order.value);
  });
}

template <class T>
void GatherRows<T>::cuda(CudaContext& context, Untimed<In<T>> table, In<Index> step, Out<T, 2> y,
                         Untimed<BatchOrder> order) {
  for_each_row(context, y.extent(0), [=] __device__(Index n) {
    const T* from = &table.value[order.value.sample(step[0], n) * y.extent(1)];
    for (Index i = Warp::lane(); i < y.extent(1); i += Warp::count) y(n, i) = from[i];
  });
}

template <class T>
void KeepBatch<T>::cuda(CudaContext& context, In<T> y, In<Index> step, Untimed<InOut<T, 2>> table) {
  for_each(context, y.size(), [=] __device__(Index i) { table.value(step[0] % table.value.extent(0), i) = y[i]; });
}

YOKE_INSTANTIATE(GatherFeatures);
YOKE_INSTANTIATE(GatherRows);
template struct GatherRows<std::int32_t>;
YOKE_INSTANTIATE(KeepBatch);

}  // namespace yoke::detail
