#include "yoke/codelets/conv/conv2d_narrow.hpp"
#include "yoke/codelets/conv/conv2d_tiled.hpp"
#include "yoke/codelets/conv/filter_sums.cuh"

namespace yoke::detail {
namespace {

constexpr int threads = 128;
constexpr int filters_per_thread = 4;

template <class T>
struct alignas(filters_per_thread * sizeof(T)) FilterGroup {
  T weights[filters_per_thread];
};

/// One thread per output pixel and group of filters. The weights sit in shared memory as [tap][group].
template <class T, int Pool>
__global__ void __launch_bounds__(threads)
    forward_kernel(NarrowConvolution shape, int blocks_per_sample, const T* __restrict__ x, const T* __restrict__ w,
                   const T* __restrict__ b, T* __restrict__ y, std::uint8_t* __restrict__ choice) {
  extern __shared__ __align__(32) unsigned char shared[];
  auto* groups_at_tap = reinterpret_cast<FilterGroup<T>*>(shared);
  const Convolution& conv = shape.conv;
  const int groups = (conv.filters + filters_per_thread - 1) / filters_per_thread, patch = conv.patch();
  for (int i = threadIdx.x; i < patch * groups * filters_per_thread; i += threads) {
    const int filter = i / patch, tap = i % patch;
    groups_at_tap[tap * groups + filter / filters_per_thread].weights[filter % filters_per_thread] =
        filter < conv.filters ? w[i] : 0;
  }
  __syncthreads();

  const Index sample = blockIdx.x / blocks_per_sample;
  const int item = blockIdx.x % blocks_per_sample * threads + threadIdx.x, pixels = shape.pixels();
  if (item >= pixels * groups) return;
  // Neighbouring threads write neighbouring outputs in either layout.
  const int pixel = shape.planar ? item % pixels : item / groups, group = shape.planar ? item / pixels : item % groups;
  const int top = pixel / shape.columns() * Pool, left = pixel % shape.columns() * Pool;
  const T* image = x + sample * conv.in_image();

  T sums[Pool * Pool][filters_per_thread] = {};
  const FilterGroup<T>* next = groups_at_tap + group;
  for (int r = 0; r < conv.window.y.size; ++r) {
    for (int s = 0; s < conv.window.x.size; ++s) {
      const int row = conv.window.y.input(top, r), column = conv.window.x.input(left, s);
      for (int c = 0; c < conv.channels; ++c, next += groups) {
        const FilterGroup<T> filters = *next;
#pragma unroll
        for (int q = 0; q < Pool * Pool; ++q) {
          const int i = row + q / Pool, j = column + q % Pool;
          const bool inside = static_cast<unsigned>(i) < conv.rows && static_cast<unsigned>(j) < conv.columns;
          const T input = inside ? image[(i * conv.columns + j) * conv.channels + c] : 0;
#pragma unroll
          for (int f = 0; f < filters_per_thread; ++f) sums[q][f] += filters.weights[f] * input;
        }
      }
    }
  }

#pragma unroll
  for (int f = 0; f < filters_per_thread; ++f) {
    const int filter = group * filters_per_thread + f;
    if (filter >= conv.filters) break;
    const Index position = shape.position(sample, pixel, filter);
    const T bias = b ? b[filter] : 0;
    if constexpr (Pool == 1) {
      y[position] = sums[0][f] + bias;
    } else {
      T best = 0;
      int chosen = NarrowConvolution::no_choice;
#pragma unroll
      for (int q = 0; q < Pool * Pool; ++q) {
        if (beats(sums[q][f] + bias, best)) best = sums[q][f] + bias, chosen = q;
      }
      y[position] = best;
      choice[position] = chosen;
    }
  }
}

/// Each thread keeps one filter, walks over output pixels and sums `Taps` of that filter's weight gradients, starting
/// at blockIdx.y * Taps. A block's sums go to `partial`, as `add_up_blocks` takes them.
template <class T, int Taps>
__global__ void __launch_bounds__(threads)
    backward_kernel(NarrowConvolution shape, const T* __restrict__ x, const T* __restrict__ dy,
                    const std::uint8_t* __restrict__ choice, T* __restrict__ partial) {
  __shared__ int tap_row[Taps], tap_column[Taps], tap_offset[Taps];
  __shared__ T block_sums[Taps + 1][threads + 1];
  const Convolution& conv = shape.conv;
  const int patch = conv.patch(), first_tap = blockIdx.y * Taps;
  if (threadIdx.x < Taps) {
    const int tap = min(first_tap + threadIdx.x, patch - 1), place = tap / conv.channels;
    const int row = place / conv.window.x.size * conv.window.y.dilation;
    const int column = place % conv.window.x.size * conv.window.x.dilation;
    tap_row[threadIdx.x] = row;
    tap_column[threadIdx.x] = column;
    tap_offset[threadIdx.x] = (row * conv.columns + column) * conv.channels + tap % conv.channels;
  }
  __syncthreads();

  const int filter = threadIdx.x % conv.filters, slot = threadIdx.x / conv.filters, slots = threads / conv.filters;
  const unsigned pixels = shape.pixels(), columns = shape.columns(), stride = gridDim.x * slots;
  const int last_top = conv.rows - static_cast<int>(conv.window.y.reach());
  const int last_left = conv.columns - static_cast<int>(conv.window.x.reach());
  T sums[Taps + 1] = {};
  unsigned pixel = blockIdx.x * slots + slot;
  for (Index sample = 0; slot < slots; pixel += stride) {
    sample += pixel / pixels;
    pixel %= pixels;
    if (sample >= conv.samples) break;
    const Index position = shape.position(sample, pixel, filter);
    const int chosen = choice ? choice[position] : 0;
    if (chosen == NarrowConvolution::no_choice) continue;
    const T gradient = dy[position];
    const int top = pixel / columns * shape.pool + chosen / 2 - conv.window.y.padding;
    const int left = pixel % columns * shape.pool + chosen % 2 - conv.window.x.padding;
    const T* corner = x + sample * conv.in_image() + (top * conv.columns + left) * conv.channels;
    if (top >= 0 && left >= 0 && top <= last_top && left <= last_left) {
#pragma unroll
      for (int t = 0; t < Taps; ++t) sums[t] += gradient * corner[tap_offset[t]];
    } else {
#pragma unroll
      for (int t = 0; t < Taps; ++t) {
        if (is_within(top + tap_row[t], conv.rows) && is_within(left + tap_column[t], conv.columns)) {
          sums[t] += gradient * corner[tap_offset[t]];
        }
      }
    }
    sums[Taps] += gradient;
  }

#pragma unroll
  for (int t = 0; t <= Taps; ++t) block_sums[t][threadIdx.x] = sums[t];
  __syncthreads();
  for (int i = threadIdx.x; i < (Taps + 1) * conv.filters; i += threads) {
    const int t = i / conv.filters, k = i % conv.filters;
    if (t < Taps ? first_tap + t >= patch : blockIdx.y != 0) continue;
    T sum = 0;
    for (int other = 0; other < slots; ++other) sum += block_sums[t][other * conv.filters + k];
    partial[(blockIdx.x * conv.filters + k) * (patch + 1) + (t < Taps ? first_tap + t : patch)] = sum;
  }
}

}  // namespace

template <class T>
void narrow_forward(CudaContext& context, const NarrowConvolution& shape, const T* x, const T* w, const T* b, T* y,
                    std::uint8_t* choice) {
  if constexpr (std::is_same_v<T, float>) {
    if (tiled_forward(context, shape, x, w, b, y, choice)) return;
  }
  const Index groups = divide_up(shape.conv.filters, filters_per_thread);
  const auto blocks_per_sample = static_cast<int>(divide_up(shape.pixels() * groups, threads));
  const auto kernel = shape.pool == 2 ? forward_kernel<T, 2> : forward_kernel<T, 1>;
  kernel<<<blocks_per_sample * shape.conv.samples, threads, shape.conv.patch() * groups * sizeof(FilterGroup<T>),
           context.stream()>>>(shape, blocks_per_sample, x, w, b, y, choice);
}

template <class T>
void narrow_backward(CudaContext& context, const NarrowConvolution& shape, const T* x, const T* dy,
                     const std::uint8_t* choice, T* dw, T* db) {
  if constexpr (std::is_same_v<T, float>) {
    if (tiled_backward(context, shape, x, dy, choice, dw, db)) return;
  }
  const int patch = shape.conv.patch(), filters = shape.conv.filters, taps = patch <= 18 ? 9 : 27;
  const Index wanted = divide_up(Index{shape.conv.samples} * shape.pixels(), threads / filters);
  const auto blocks = static_cast<int>(std::min<Index>(wanted, context.multiprocessors() * 8));
  T* partial = context.workspace<T>(Index{blocks} * filters * (patch + 1));
  const auto kernel = taps == 9 ? backward_kernel<T, 9> : backward_kernel<T, 27>;
  kernel<<<dim3(blocks, divide_up(patch, taps)), threads, 0, context.stream()>>>(shape, x, dy, choice, partial);
  add_up_blocks(context, shape.conv, partial, blocks, dw, db);
}

YOKE_INSTANTIATE_NARROW(CudaContext, float);
YOKE_INSTANTIATE_NARROW(CudaContext, double);

}  // namespace yoke::detail
