#pragma once

#include <algorithm>
#include <bit>
#include <type_traits>

#include "yoke/codelets/elementwise/activation.hpp"
#include "yoke/codelets/support/launch.cuh"

// A dense layer with many inputs and few units, such as a classifier on a flattened image. Its time is that of reading
// x, so each pass does so once, keeping a value for every unit in registers. `Units` is their number, rounded up.
namespace yoke::detail {

inline bool is_thin_dense(Index samples, Index inputs, Index units) {
  return units <= 16 && inputs >= 1024 && samples <= inputs / 4 && std::max(samples, units) * inputs < Index{1} << 31;
}

/// Calls `visit` with the least `Units` that holds `units`.
template <int Units = 4, class Visit>
void visit_units(Index units, const Visit& visit) {
  if constexpr (Units < 16) {
    if (units > Units) return visit_units<Units + 4>(units, visit);
  }
  visit(std::integral_constant<int, Units>{});
}

inline constexpr int thin_warp_samples = 4, thin_block_samples = thin_warp_samples * block_threads / Warp::count;

/// blockIdx.x picks samples, and blockIdx.y `span` of the inputs, whose sums go to partial[blockIdx.y, sample, unit].
template <int Units>
__global__ void __launch_bounds__(block_threads, 2)
    thin_forward_kernel(In<float, 2> x, In<float, 2> w, int span, float* partial) {
  const int samples = x.extent(0), inputs = x.extent(1), units = w.extent(0);
  const int first = blockIdx.x * thin_block_samples + threadIdx.x / Warp::count * thin_warp_samples;
  const int end = min((blockIdx.y + 1) * span, inputs);
  await_earlier_kernels();
  if (first >= samples) return;

  float sums[thin_warp_samples][Units] = {};
#pragma unroll 4
  for (int i = blockIdx.y * span + Warp::lane(); i < end; i += Warp::count) {
    float values[thin_warp_samples];
    for (int n = 0; n < thin_warp_samples; ++n) values[n] = x.data[min(first + n, samples - 1) * inputs + i];
    for (int o = 0; o < Units; ++o) {
      const float weight = w.data[min(o, units - 1) * inputs + i];
      for (int n = 0; n < thin_warp_samples; ++n) sums[n][o] += values[n] * weight;
    }
  }
#pragma unroll
  for (int n = 0; n < thin_warp_samples; ++n) {
    float own = 0;
#pragma unroll
    for (int o = 0; o < Units; ++o) {
      const float sum = Warp::sum(sums[n][o]);
      own = o == Warp::lane() ? sum : own;
    }
    if (first + n < samples && Warp::lane() < units)
      partial[(blockIdx.y * samples + first + n) * units + Warp::lane()] = own;
  }
}

inline void thin_forward(CudaContext& context, In<float, 2> x, In<float, 2> w, In<float> b, Out<float, 2> y,
                         FusedActivation activation) {
  const Index inputs = x.extent(1), groups = divide_up(x.extent(0), thin_block_samples);
  const Index wanted_parts = std::max<Index>(2 * context.multiprocessors() / groups, 1);
  const Index span = round_up(divide_up(inputs, wanted_parts), 4 * Warp::count), parts = divide_up(inputs, span);
  float* partial = context.workspace<float>(parts * y.size());
  visit_units(y.extent(1), [&](auto units) {
    launch(context, thin_forward_kernel<units()>, {dim3(groups, parts)}, x, w, span, partial);
  });
  sum_rows<float>(context, parts, y.size(), LoadMatrix<float>{partial, y.size()},
                  [=] __device__(unsigned i, float sum) {
                    y[i] = value_of(activation, sum + (b ? b[i % static_cast<unsigned>(b.size())] : 0));
                  });
}

/// threadIdx.x picks an input, and threadIdx.y every blockDim.y-th sample. Each gradient is optional.
template <int Units>
__global__ void __launch_bounds__(block_threads)
    thin_backward_kernel(In<float, 2> x, In<float, 2> w, In<float, 2> dz, Out<float, 2> dx, Out<float, 2> dw,
                         Out<float> db) {
  constexpr int in_flight = 8;
  __shared__ alignas(16) float shared[block_threads][Units];  // some samples' dz, and at the end each thread's dw
  const int samples = x.extent(0), inputs = x.extent(1), units = w.extent(0), lanes = blockDim.y;
  const int thread = threadIdx.y * blockDim.x + threadIdx.x, column = blockIdx.x * blockDim.x + threadIdx.x;
  const int i = min(column, inputs - 1);
  await_earlier_kernels();
  float weights[Units], sums[Units] = {}, bias_sum = 0;
  for (int o = 0; o < Units; ++o) weights[o] = dx ? w.data[min(o, units - 1) * inputs + i] : 0;

  for (int first = 0; first < samples; first += block_threads) {
    const int count = min(samples - first, block_threads);
    for (int o = 0; o < Units; ++o) shared[thread][o] = thread < count && o < units ? dz(first + thread, o) : 0;
    __syncthreads();
    for (int next = threadIdx.y; next < count; next += in_flight * lanes) {
      float values[in_flight];
      for (int k = 0; k < in_flight; ++k) values[k] = x.data[(first + min(next + k * lanes, count - 1)) * inputs + i];
#pragma unroll
      for (int k = 0; k < in_flight; ++k) {
        const int n = next + k * lanes;
        if (n >= count) break;
        float sum = 0;
        for (int o = 0; o < Units; ++o) sum += shared[n][o] * weights[o], sums[o] += shared[n][o] * values[k];
        if (dx && column < inputs) dx.data[(first + n) * inputs + i] = sum;
      }
    }
    if (blockIdx.x == 0 && thread < units) {
      for (int n = 0; n < count; ++n) bias_sum += shared[n][thread];
    }
    __syncthreads();
  }

  if (!dw) return;
  if (db && blockIdx.x == 0 && thread < units) db[thread] = bias_sum;
  for (int o = 0; o < Units; ++o) shared[thread][o] = sums[o];
  __syncthreads();
  for (int o = threadIdx.y; o < units && column < inputs; o += lanes) {
    float sum = 0;
    for (int lane = 0; lane < lanes; ++lane) sum += shared[lane * blockDim.x + threadIdx.x][o];
    dw.data[o * inputs + i] = sum;
  }
}

inline void thin_backward(CudaContext& context, In<float, 2> x, In<float, 2> w, In<float, 2> dz, Out<float, 2> dx,
                          Out<float, 2> dw, Out<float> db) {
  const Index inputs = x.extent(1), spare_threads = context.multiprocessors() * Index{1024} / inputs;
  const unsigned lanes = std::bit_floor<unsigned>(std::clamp<Index>(spare_threads, 1, 16));
  const dim3 block(block_threads / lanes, lanes);
  visit_units(dz.extent(1), [&](auto units) {
    launch(context, thin_backward_kernel<units()>, {dim3(divide_up(inputs, block.x)), block}, x, w, dz, dx, dw, db);
  });
}

}  // namespace yoke::detail
