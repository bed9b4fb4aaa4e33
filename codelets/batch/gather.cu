#include <cstdint>

#include "yoke/codelets/batch/gather.hpp"
#include "yoke/codelets/fused_kernels.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

/// The work of a GatherRows of any type.
struct Rows {
  const std::uint32_t* table = nullptr;
  std::uint32_t* gathered = nullptr;
  Index words = 0;
};

template <class T>
struct Gather {
  In<void> features;
  In<T> scale, shift;
  In<Index> step;
  Out<T, 2> x;
  int channels;
  BatchOrder order;
  Rows rows[2];  ///< of the same samples
};

/// Awaits the earlier kernels and returns this block's sample. Shuffling takes longer than the rest of a small gather,
/// so it is done during the wait, both for the step that the counter shows and for the next.
__device__ Index await_sample(In<Index> step, const BatchOrder& order) {
  __shared__ Index samples[2];
  Index guessed_step = -1, guess = 0;
  let_next_kernel_start();
  if (threadIdx.x < 2) {
    guessed_step = *static_cast<const volatile Index*>(step.data) + threadIdx.x;
    guess = order.sample(guessed_step, blockIdx.x);
    samples[threadIdx.x] = guess;  // keeps the compiler from putting the work off until after the wait
  }
  await_earlier_kernels();
  if (threadIdx.x < Warp::count) {
    const Index true_step = *static_cast<const volatile Index*>(step.data);
    const unsigned right = __ballot_sync(~0U, guessed_step == true_step);
    guess = right ? __shfl_sync(~0U, guess, __ffs(right) - 1) : order.sample(true_step, blockIdx.x);
    if (threadIdx.x == 0) samples[0] = guess;
  }
  __syncthreads();
  return samples[0];
}

/// blockIdx.x is the sample, and blockIdx.y a part of its values.
template <class Stored, class T>
__global__ void gather_kernel(Gather<T> p) {
  constexpr int in_flight = 4;
  const Index sample = await_sample(p.step, p.order);
  const unsigned width = p.x.extent(1), channels = p.channels, pixels = width / channels;
  const unsigned first = blockIdx.y * blockDim.x + threadIdx.x, stride = gridDim.y * blockDim.x;
  const Stored* from = static_cast<const Stored*>(p.features.data) + sample * width;
  T* to = &p.x(blockIdx.x, 0);
  const bool is_uniform = p.scale.size() == 1;
  for (unsigned start = first; start < width; start += in_flight * stride) {
    T values[in_flight];
#pragma unroll
    for (int k = 0; k < in_flight; ++k) {
      const unsigned i = min(start + k * stride, width - 1), entry = is_uniform ? 0 : i;
      const Stored stored = from[i % channels * pixels + i / channels];
      values[k] = static_cast<T>(stored) * p.scale[entry] + p.shift[entry];
    }
#pragma unroll
    for (int k = 0; k < in_flight; ++k) {
      if (start + k * stride < width) to[start + k * stride] = values[k];
    }
  }
  // From the other end, where the threads tend to be idle.
  for (const Rows& rows : p.rows) {
    for (Index i = stride - 1 - first; i < rows.words; i += stride)
      rows.gathered[blockIdx.x * rows.words + i] = rows.table[sample * rows.words + i];
  }
}

template <class T>
void gather(CudaContext& context, const Gather<T>& p) {
  const Index samples = p.x.extent(0), parts = divide_up(blocks_for(context, p.x.size() / p.channels), samples);
  visit_dtype(p.features.dtype,
              [&]<class Stored>(Stored) { launch(context, gather_kernel<Stored, T>, {dim3(samples, parts)}, p); });
}

template <class Element>
bool take_rows(Parts& parts, Rows& rows) {
  const auto call = parts.take<GatherRows<Element>>();
  if (!call) return false;
  const auto& [table, step, y, order] = *call;
  rows = {reinterpret_cast<const std::uint32_t*>(table.value.data), reinterpret_cast<std::uint32_t*>(y.data),
          y.extent(1) * Index{sizeof(Element) / sizeof(std::uint32_t)}};
  return true;
}

template <class T>
bool gather_all(CudaContext& context, Parts parts) {
  const auto call = parts.take<GatherFeatures<T>>();
  if (!call) return false;
  const auto& [features, scale, shift, step, x, channels, order] = *call;
  Gather<T> p{features.value, scale, shift, step, x, channels, order.value};
  for (Rows& rows : p.rows) take_rows<std::int32_t>(parts, rows) || take_rows<T>(parts, rows);
  if (parts.empty()) gather(context, p);
  return parts.empty();
}

}  // namespace

bool run_gathers(CudaContext& context, Parts parts, int) {
  return gather_all<float>(context, parts) || gather_all<double>(context, parts);
}

template <class T>
void GatherFeatures<T>::cuda(CudaContext& context, Untimed<In<void>> features, In<T> scale, In<T> shift, In<Index> step,
                             Out<T, 2> x, int channels, Untimed<BatchOrder> order) {
  gather<T>(context, {features.value, scale, shift, step, x, channels, order.value});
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
