#pragma once

#include <algorithm>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/runtime/context.hpp"
#include "yoke/runtime/cuda/cuda_check.cuh"

namespace yoke::detail {

/// The 32 threads of a warp sharing a row; see `Serial`. All of them must take part in `sum` and `max`.
struct Warp {
  static constexpr int count = 32;
  __device__ static int lane() { return threadIdx.x % count; }
  template <class T>
  __device__ static T sum(T value) {
    for (int distance = count / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
    return value;
  }
  template <class T>
  __device__ static T max(T value) {
    for (int distance = count / 2; distance > 0; distance /= 2) {
      const T other = __shfl_xor_sync(~0U, value, distance);
      value = other > value ? other : value;
    }
    return value;
  }
};

inline constexpr int block_threads = 256;

/// The compute capability, such as 90, that the version of `kernel` which this GPU runs was built for.
template <class... Parameters>
int built_for(CudaContext& context, void (*kernel)(Parameters...)) {
  return context.cached(reinterpret_cast<std::uintptr_t>(kernel), [&] {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "cudaFuncGetAttributes");
    return attributes.ptxVersion;
  });
}

template <class... Parameters>
bool is_built_for_hopper(CudaContext& context, void (*kernel)(Parameters...)) {
  return built_for(context, kernel) >= 90;
}

struct LaunchShape {
  dim3 blocks, threads = block_threads;
  std::size_t shared_bytes = 0;
  unsigned cluster_blocks = 1;  ///< more than one only if `is_built_for_hopper`
};

/// Queues a kernel that may start while those before it still run, which hides most of a short kernel's cost.
/// The kernel must call `await_earlier_kernels` before it touches global memory. None of its pointers may be
/// `const __restrict__` or go through `__ldg`, since the compiler may move such loads above that call.
template <class... Parameters, class... Arguments>
void launch(CudaContext& context, void (*kernel)(Parameters...), const LaunchShape& shape,
            const Arguments&... arguments) {
  cudaLaunchAttribute attributes[2] = {{cudaLaunchAttributeProgrammaticStreamSerialization},
                                       {cudaLaunchAttributeClusterDimension}};
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].val.clusterDim = {shape.cluster_blocks, 1, 1};
  const unsigned count = !is_built_for_hopper(context, kernel) ? 0 : shape.cluster_blocks == 1 ? 1 : 2;
  const cudaLaunchConfig_t config{shape.blocks, shape.threads, shape.shared_bytes, context.stream(), attributes, count};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

/// Queues a kernel whose blocks all run at once, and so may wait for each other. It starts after those before it end.
template <class... Parameters, class... Arguments>
void launch_together(CudaContext& context, void (*kernel)(Parameters...), dim3 blocks, const Arguments&... arguments) {
  cudaLaunchAttribute cooperative{cudaLaunchAttributeCooperative};
  cooperative.val.cooperative = 1;
  const cudaLaunchConfig_t config{blocks, block_threads, 0, context.stream(), &cooperative, 1};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

/// Lets the next kernel start, and returns once the results of the earlier ones are visible.
__device__ inline void await_earlier_kernels() {
  let_next_kernel_start();
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/// Enough blocks for `threads` threads, but no more than keep the GPU busy; kernels stride over the rest.
inline unsigned blocks_for(CudaContext& context, Index threads) {
  return std::clamp<Index>(divide_up(threads, block_threads), 1, context.multiprocessors() * 32);
}

template <class Position, class Body>
__global__ void for_each_kernel(Position count, Body body) {
  await_earlier_kernels();
  const Position stride = Position{gridDim.x} * blockDim.x;
  for (Position i = Position{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) body(i);
}

/// Calls `body(i)` for each i in [0, count) on the GPU.
template <class Body>
void for_each(CudaContext& context, Index count, const Body& body) {
  launch(context, for_each_kernel<Index, Body>, {blocks_for(context, count)}, count, body);
}

/// The same for a functor that divides its position, which it then gets in 32 bits where possible: on a GPU that is
/// several times faster.
template <class Body>
void for_each_position(CudaContext& context, Index count, const Body& body) {
  if (count >= Index{1} << 31) return for_each(context, count, body);
  launch(context, for_each_kernel<unsigned, Body>, {blocks_for(context, count)}, count, body);
}

template <class Body>
__global__ void for_each_row_kernel(Index rows, Body body) {
  constexpr int warps = block_threads / Warp::count;
  await_earlier_kernels();
  for (Index row = Index{blockIdx.x} * warps + threadIdx.x / Warp::count; row < rows; row += Index{gridDim.x} * warps) {
    body(row);
  }
}

/// Calls `body(row)` for each row on all 32 threads of a warp.
template <class Body>
void for_each_row(CudaContext& context, Index rows, const Body& body) {
  launch(context, for_each_row_kernel<Body>, {blocks_for(context, rows * Warp::count)}, rows, body);
}

inline constexpr int sum_depth = 16;

/// blockIdx.y picks a part of the rows. With several parts the sums go to `partial`.
template <class T, class Load, class Store>
__global__ void __launch_bounds__(sum_depth* Warp::count)
    sum_rows_kernel(Index rows, Index columns, Load load, Store store, T* partial) {
  __shared__ T sums[sum_depth][Warp::count];
  const Index column = Index{blockIdx.x} * Warp::count + threadIdx.x;
  await_earlier_kernels();
  T sum{};
  if (column < columns) {
#pragma unroll 4
    for (Index row = blockIdx.y * sum_depth + threadIdx.y; row < rows; row += gridDim.y * sum_depth) {
      sum += load(row, column);
    }
  }
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || column >= columns) return;
  for (int i = 1; i < sum_depth; ++i) sum += sums[i][threadIdx.x];
  if (partial) {
    partial[blockIdx.y * columns + column] = sum;
  } else {
    store(column, sum);
  }
}

template <class T>
struct LoadMatrix {
  const T* data;
  Index columns;
  __device__ T operator()(Index row, Index column) const { return data[row * columns + column]; }
};

/// Calls `store(column, sum over rows of load(row, column))` for each column, summing in a fixed order.
/// `T` is a number, or a trivial struct with `+=`.
template <class T, class Load, class Store>
void sum_rows(CudaContext& context, Index rows, Index columns, const Load& load, const Store& store) {
  const dim3 block(Warp::count, sum_depth);
  const auto tiles = static_cast<unsigned>(divide_up(columns, Warp::count));
  const auto parts =
      static_cast<unsigned>(std::min(rows / (sum_depth * 16), divide_up(context.multiprocessors() * 4, tiles)));
  const auto kernel = sum_rows_kernel<T, Load, Store>;
  if (parts <= 1) return launch(context, kernel, {tiles, block}, rows, columns, load, store, nullptr);
  T* partial = context.workspace<T>(parts * columns);
  launch(context, kernel, {{tiles, parts}, block}, rows, columns, load, store, partial);
  launch(context, sum_rows_kernel<T, LoadMatrix<T>, Store>, {tiles, block}, parts, columns,
         LoadMatrix<T>{partial, columns}, store, nullptr);
}

}  // namespace yoke::detail
