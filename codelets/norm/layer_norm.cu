#include <optional>

#include "yoke/codelets/norm/layer_norm.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/pack.cuh"

// If a row is made of packs, each thread along x holds one of them in registers, so the row is read only once. Each y
// of a block has its own rows. Any other row is left to a warp.
namespace yoke::detail {
namespace {

constexpr int most_threads = 512, rows_at_once = 2;

template <class T>
struct Gradients {
  T dw, db;
  __device__ void operator+=(const Gradients& other) { dw += other.dw, db += other.db; }
};

/// Replaces each value by its sum over the threads of a row. The whole block must call it.
template <class T, int Count>
__device__ void sum_along_row(T (&values)[Count]) {
  __shared__ T of_warps[Count][most_threads / Warp::count];
  const int warps = blockDim.x / Warp::count, first = threadIdx.y * warps;
#pragma unroll
  for (int i = 0; i < Count; ++i) values[i] = Warp::sum(values[i]);
  if (warps == 1) return;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (Warp::lane() == 0) of_warps[i][first + threadIdx.x / Warp::count] = values[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    values[i] = 0;
    for (int warp = 0; warp < warps; ++warp) values[i] += of_warps[i][first + warp];
  }
}

/// A thread's place in the rows. One beyond the last row or column loads a real pack, and stores and sums nothing.
template <class S>
struct Place {
  static constexpr int lanes = stored_lanes<S>;
  Index rows, width;
  bool has_column = threadIdx.x * lanes < width;
  int column = has_column ? threadIdx.x * lanes : 0;

  __device__ Index first() const { return Index{blockIdx.x} * blockDim.y * rows_at_once; }
  __device__ Index stride() const { return Index{gridDim.x} * blockDim.y * rows_at_once; }
  __device__ bool is_real(Index base, int r) const {
    return has_column && base + threadIdx.y * rows_at_once + r < rows;
  }
  __device__ Index row(Index base, int r) const { return min(base + threadIdx.y * rows_at_once + r, rows - 1); }
  /// It also asks for the pack of the next round, which would otherwise start only after this one's sums.
  __device__ Pack<S, lanes> load(const S* x, Index n) const {
    if (n + stride() < rows) asm volatile("prefetch.global.L2 [%0];" ::"l"(x + (n + stride()) * width + column));
    return load_pack<lanes>(x + n * width + column);
  }
};

template <class S, class T = Computed<S>>
__global__ void __launch_bounds__(most_threads)
    forward_kernel(In<S, 2> x, In<T> w, In<T> b, Out<S, 2> y, Out<T, 2> moments, T eps, bool centres) {
  constexpr int lanes = stored_lanes<S>;
  const Place<S> place{x.extent(0), x.extent(1)};
  await_earlier_kernels();
  T weight[lanes], bias[lanes];
#pragma unroll
  for (int l = 0; l < lanes; ++l) weight[l] = w[place.column + l], bias[l] = centres ? b[place.column + l] : 0;
  const T share = T{1} / place.width;
  for (Index base = place.first(); base < place.rows; base += place.stride()) {
    T values[rows_at_once][lanes], mean[rows_at_once] = {}, spread[rows_at_once] = {};
#pragma unroll
    for (int r = 0; r < rows_at_once; ++r) {
      const Pack<S, lanes> pack = place.load(x.data, place.row(base, r));
      const T first = centres ? T(x(place.row(base, r), 0)) : 0;
#pragma unroll
      for (int l = 0; l < lanes; ++l)
        values[r][l] = pack.at[l] - first, mean[r] += place.has_column && centres ? values[r][l] : 0;
    }
    if (centres) sum_along_row(mean);
#pragma unroll
    for (int r = 0; r < rows_at_once; ++r) {
      mean[r] *= share;
#pragma unroll
      for (int l = 0; l < lanes; ++l)
        values[r][l] -= mean[r], spread[r] += place.has_column ? values[r][l] * values[r][l] : 0;
    }
    sum_along_row(spread);
#pragma unroll
    for (int r = 0; r < rows_at_once; ++r) {
      if (!place.is_real(base, r)) continue;
      const Index n = place.row(base, r);
      const T scale = 1 / std::sqrt(spread[r] * share + eps);
      Pack<S, lanes> pack;
#pragma unroll
      for (int l = 0; l < lanes; ++l) store(pack.at[l], values[r][l] * scale * weight[l] + bias[l]);
      store_pack(&y(n, place.column), pack);
      if (threadIdx.x == 0) moments(n, 0) = mean[r], moments(n, 1) = scale;
    }
  }
}

/// Each block leaves its part of dw and db in a row of `partial`.
template <class S, class T = Computed<S>>
__global__ void __launch_bounds__(most_threads)
    backward_kernel(In<S, 2> x, In<T> w, In<T, 2> moments, In<S, 2> dy, In<S, 2> added, Out<S, 2> dx,
                    Gradients<T>* partial, bool centres) {
  constexpr int lanes = stored_lanes<S>;
  __shared__ Gradients<T> of_threads[lanes][most_threads];
  const Place<S> place{x.extent(0), x.extent(1)};
  await_earlier_kernels();
  T weight[lanes];
  Gradients<T> own[lanes] = {};
#pragma unroll
  for (int l = 0; l < lanes; ++l) weight[l] = w[place.column + l];
  const T share = T{1} / place.width;
  for (Index base = place.first(); base < place.rows; base += place.stride()) {
    Pack<S, lanes> xs[rows_at_once], dys[rows_at_once], others[rows_at_once] = {};
    T origin[rows_at_once], mean[rows_at_once], scale[rows_at_once], sums[2 * rows_at_once] = {};
#pragma unroll
    for (int r = 0; r < rows_at_once; ++r) {
      const Index n = place.row(base, r);
      xs[r] = place.load(x.data, n), dys[r] = place.load(dy.data, n);
      if (added) others[r] = place.load(added.data, n);
      origin[r] = centres ? T(x(n, 0)) : 0, mean[r] = moments(n, 0), scale[r] = moments(n, 1);
    }
    const auto normal = [&](int r, int l) { return (xs[r].at[l] - origin[r] - mean[r]) * scale[r]; };
#pragma unroll
    for (int r = 0; r < rows_at_once; ++r) {
      if (!place.is_real(base, r)) continue;
#pragma unroll
      for (int l = 0; l < lanes; ++l) {
        const T gradient = dys[r].at[l], product = gradient * normal(r, l);
        own[l] += {product, gradient};
        sums[2 * r] += weight[l] * gradient, sums[2 * r + 1] += weight[l] * product;
      }
    }
    sum_along_row(sums);
#pragma unroll
    for (int r = 0; r < rows_at_once; ++r) {
      if (!dx || !place.is_real(base, r)) continue;
      const T offset = centres ? sums[2 * r] * share : 0, slope = sums[2 * r + 1] * share;
#pragma unroll
      for (int l = 0; l < lanes; ++l)
        store(others[r].at[l], (weight[l] * dys[r].at[l] - offset - normal(r, l) * slope) * scale[r] + others[r].at[l]);
      store_pack(&dx(place.row(base, r), place.column), others[r]);
    }
  }

#pragma unroll
  for (int l = 0; l < lanes; ++l) of_threads[l][threadIdx.y * blockDim.x + threadIdx.x] = own[l];
  __syncthreads();
  for (int column = threadIdx.y * blockDim.x + threadIdx.x; column < place.width; column += blockDim.x * blockDim.y) {
    Gradients<T> total{};
    for (int y = 0; y < blockDim.y; ++y) total += of_threads[column % lanes][y * blockDim.x + column / lanes];
    partial[blockIdx.x * place.width + column] = total;
  }
}

/// None if the rows are too long, or not made of packs.
template <class S, class... Arrays>
std::optional<LaunchShape> packed_shape(In<S, 2> x, Index most_blocks, const Arrays*... arrays) {
  const Index across = round_up(x.extent(1) / stored_lanes<S>, Warp::count);
  if (!fits_packs<stored_lanes<S>>(x.extent(1), x.data, arrays...) || across > most_threads) return std::nullopt;
  const Index down = std::max<Index>(block_threads / across, 1);
  return LaunchShape{dim3(std::min(divide_up(x.extent(0), down * rows_at_once), most_blocks)), dim3(across, down)};
}

}  // namespace

template <class S>
void LayerNormForward<S>::cuda(CudaContext& context, In<S, 2> x, In<T> w, In<T> b, Out<S, 2> y, Out<T, 2> moments,
                               T eps, bool centres) {
  if (const auto shape = packed_shape(x, 8 * context.multiprocessors(), y.data))
    return launch(context, forward_kernel<S>, *shape, x, w, b, y, moments, eps, centres);
  for_each_row(context, x.extent(0), [=] __device__(Index n) { row<Warp>(n, x, w, b, y, moments, eps, centres); });
}

template <class S>
void LayerNormBackward<S>::cuda(CudaContext& context, In<S, 2> x, In<T> w, In<T, 2> moments, In<S, 2> dy,
                                In<S, 2> added, Out<S, 2> dx, Out<T> dw, Out<T> db, bool centres) {
  const Index rows = x.extent(0), width = x.extent(1);
  const auto keep = [=] __device__(Index i, const Gradients<T>& sum) { dw[i] = sum.dw, db[i] = sum.db; };
  if (const auto shape = packed_shape(x, 3 * context.multiprocessors(), dy.data, added.data, dx.data)) {
    Gradients<T>* const partial = context.workspace<Gradients<T>>(shape->blocks.x * width);
    launch(context, backward_kernel<S>, *shape, x, w, moments, dy, added, dx, partial, centres);
    return sum_rows<Gradients<T>>(context, shape->blocks.x, width, LoadMatrix<Gradients<T>>{partial, width}, keep);
  }
  if (dx) {
    for_each_row(context, rows, [=] __device__(Index n) {
      row<Warp>(Normal(n, x, moments, centres), w, &dy(n, 0), added ? &added(n, 0) : nullptr, &dx(n, 0), centres);
    });
  }
  sum_rows<Gradients<T>>(
      context, rows, width,
      [=] __device__(Index n, Index i) { return Gradients<T>{dy(n, i) * Normal(n, x, moments, centres)[i], dy(n, i)}; },
      keep);
}

YOKE_INSTANTIATE_WITH_BF16(LayerNormForward);
YOKE_INSTANTIATE_WITH_BF16(LayerNormBackward);

}  // namespace yoke::detail
