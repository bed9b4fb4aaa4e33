#include "yoke/codelets/batch_norm.hpp"
#include "yoke/codelets/batch_norm_formulas.hpp"
#include "yoke/codelets/instantiate.hpp"
#include "yoke/codelets/launch.cuh"

// A thread keeps the constants of a few neighbouring channels in registers and walks down their rows, so no element
// costs a division. threadIdx.x and blockIdx.x pick the channels; threadIdx.y and blockIdx.y pick the rows.
namespace yoke::detail {
namespace {

using namespace batch_norm;

/// One wave of blocks, with enough loads in flight to fill the memory bus.
constexpr int blocks_per_multiprocessor = 3;

template <class T, int Lanes>
struct alignas(sizeof(T) * Lanes) Pack {
  T at[Lanes];
};

template <class T>
constexpr int widest_pack = 16 / sizeof(T);

template <class T>
bool fits_packs(Index width, std::initializer_list<const T*> arrays) {
  for (const T* array : arrays) {
    if (reinterpret_cast<std::uintptr_t>(array) % 16 != 0) return false;
  }
  return width % widest_pack<T> == 0;
}

struct Grid {
  dim3 blocks, threads;
};

Grid grid_for(CudaContext& context, Index rows, Index packs) {
  const Index across = std::min<Index>(packs, Warp::count), down = block_threads / across;
  const Index tiles = divide_up(packs, across);
  const Index parts = std::min(divide_up(rows, down * rows_at_once),
                               std::max<Index>(context.multiprocessors() * blocks_per_multiprocessor / tiles, 1));
  return {dim3(tiles, parts), dim3(across, down)};
}

/// Loads a thread's rows `rows_at_once` at a time, calling `visit(row, x, dy)` for each and `flush()` after each group.
template <bool Upwards, int Lanes, class T, class Visit, class Flush>
__device__ void walk_rows(In<T, 2> x, In<T, 2> dy, Index column, const Visit& visit, const Flush& flush) {
  const Index rows = x.extent(0), stride = Index{gridDim.y} * blockDim.y;
  for (Index first = Index{blockIdx.y} * blockDim.y + threadIdx.y; first < rows; first += stride * rows_at_once) {
    const auto row = [&](int i) { return Upwards ? rows - 1 - first - i * stride : first + i * stride; };
    Pack<T, Lanes> xs[rows_at_once], dys[rows_at_once];
#pragma unroll
    for (int i = 0; i < rows_at_once; ++i) {
      // Past the end a row is loaded again, so that no branch separates the loads.
      const Index position = row(first + i * stride < rows ? i : 0) * x.extent(1) + column;
      xs[i] = *reinterpret_cast<const Pack<T, Lanes>*>(x.data + position);
      dys[i] = *reinterpret_cast<const Pack<T, Lanes>*>(dy.data + position);
    }
#pragma unroll
    for (int i = 0; i < rows_at_once; ++i) {
      if (first + i * stride < rows) visit(row(i), xs[i], dys[i]);
    }
    flush();
  }
}

/// Starts from the last row, which the sums before it read last and so left in the cache.
template <int Lanes, class T, class Formula>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    map_kernel(Formula formula, In<T, 2> x, In<T, 2> dy, Out<T, 2> out) {
  const Index column = (Index{blockIdx.x} * blockDim.x + threadIdx.x) * Lanes;
  if (column >= x.extent(1)) return;
  Channel<T> channels[Lanes];
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) channels[lane] = formula.channel(column + lane);
  const auto map = [&](Index row, const Pack<T, Lanes>& xs, const Pack<T, Lanes>& dys) {
    Pack<T, Lanes> values;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) values.at[lane] = formula.value(channels[lane], xs.at[lane], dys.at[lane]);
    *reinterpret_cast<Pack<T, Lanes>*>(&out(row, column)) = values;
  };
  walk_rows<true, Lanes>(x, dy, column, map, [] {});
}

/// With several blocks down the rows, each one's sums go to its row of `partial`.
template <int Lanes, class T, class Formula>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    sum_kernel(Formula formula, In<T, 2> x, In<T, 2> dy, Pair<double>* partial) {
  __shared__ Pair<double> shared[block_threads * Lanes];
  const int tile_width = blockDim.x * Lanes, thread = threadIdx.y * blockDim.x + threadIdx.x;
  const Index tile = Index{blockIdx.x} * tile_width, column = tile + threadIdx.x * Lanes;
  Pair<double> sums[Lanes] = {};
  if (column < x.extent(1)) {
    Channel<T> channels[Lanes];
    Pair<T> recent[Lanes] = {};
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) channels[lane] = formula.channel(column + lane);
    const auto add = [&](Index, const Pack<T, Lanes>& xs, const Pack<T, Lanes>& dys) {
#pragma unroll
      for (int lane = 0; lane < Lanes; ++lane) recent[lane] += formula.terms(channels[lane], xs.at[lane], dys.at[lane]);
    };
    walk_rows<false, Lanes>(x, dy, column, add, [&] {
#pragma unroll
      for (int lane = 0; lane < Lanes; ++lane) sums[lane] += recent[lane], recent[lane] = {};
    });
  }
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) shared[thread * Lanes + lane] = sums[lane];
  __syncthreads();

  if (thread >= tile_width || tile + thread >= x.extent(1)) return;
  Pair<double> total{};
  for (int y = 0; y < blockDim.y; ++y) total += shared[y * tile_width + thread];
  if (partial) {
    partial[blockIdx.y * x.extent(1) + tile + thread] = total;
  } else {
    formula.finish(tile + thread, total);
  }
}

template <class Formula>
struct Finish {
  Formula formula;
  __device__ void operator()(Index c, const Pair<double>& sums) const { formula.finish(c, sums); }
};

template <class T, class Formula>
void map_channels(CudaContext& context, const Formula& formula, In<T, 2> x, In<T, 2> dy, Out<T, 2> out) {
  const bool is_packed = fits_packs<T>(x.extent(1), {x.data, dy.data, out.data});
  const Grid grid = grid_for(context, x.extent(0), x.extent(1) / (is_packed ? widest_pack<T> : 1));
  const auto kernel = is_packed ? map_kernel<widest_pack<T>, T, Formula> : map_kernel<1, T, Formula>;
  kernel<<<grid.blocks, grid.threads, 0, context.stream()>>>(formula, x, dy, out);
}

template <class T, class Formula>
void sum_channels(CudaContext& context, const Formula& formula, In<T, 2> x, In<T, 2> dy) {
  const Index width = x.extent(1);
  const bool is_packed = fits_packs<T>(width, {x.data, dy.data});
  const Grid grid = grid_for(context, x.extent(0), width / (is_packed ? widest_pack<T> : 1));
  const Index parts = grid.blocks.y;
  Pair<double>* partial = parts > 1 ? context.workspace<Pair<double>>(parts * width) : nullptr;
  const auto kernel = is_packed ? sum_kernel<widest_pack<T>, T, Formula> : sum_kernel<1, T, Formula>;
  kernel<<<grid.blocks, grid.threads, 0, context.stream()>>>(formula, x, dy, partial);
  if (partial) {
    sum_rows<Pair<double>>(context, parts, width, LoadMatrix<Pair<double>>{partial, width}, Finish<Formula>{formula});
  }
}

}  // namespace

void BatchNormRecentre::cuda(CudaContext& context, In<double> own_mean, In<double> own_variance, In<double> mean,
                             Out<double> variance, double share) {
  for_each(context, mean.size(), Recentre{own_mean, own_variance, mean, variance, share});
}

template <class T>
void BatchNormMoments<T>::cuda(CudaContext& context, In<T, 2> x, Out<double> mean, Out<double> variance, double share) {
  sum_channels(context, Moments<T>{x, mean, variance, share}, x, x);
}

template <class T>
void BatchNormTrack<T>::cuda(CudaContext& context, In<double> mean, In<double> variance, InOut<T> running_mean,
                             InOut<T> running_variance, InOut<Index> batches, double momentum, double count) {
  for_each(context, mean.size(), Track<T>{mean, variance, running_mean, running_variance, batches, momentum, count});
}

template <class T>
void BatchNormRecall<T>::cuda(CudaContext& context, In<T> running_mean, In<T> running_variance, Out<double> mean,
                              Out<double> variance) {
  for_each(context, mean.size(), Recall<T>{running_mean, running_variance, mean, variance});
}

template <class T>
void BatchNormForward<T>::cuda(CudaContext& context, In<T, 2> x, In<double> mean, In<double> variance, In<T> w, In<T> b,
                               Out<T, 2> y, double eps, bool relu) {
  map_channels(context, Normalise<T>(mean, variance, w, b, eps, relu), x, x, y);
}

template <class T>
void BatchNormGradients<T>::cuda(CudaContext& context, In<T, 2> x, In<double> mean, In<double> variance, In<T> w,
                                 In<T> b, In<T, 2> dy, Out<T> dw, Out<T> db, Out<double, 2> sums, double eps,
                                 bool relu) {
  sum_channels(context, Gradients<T>{{mean, variance, w, b, eps, relu}, dw, db, sums}, x, dy);
}

template <class T>
void BatchNormBackward<T>::cuda(CudaContext& context, In<T, 2> x, In<double> mean, In<double> variance, In<T> w,
                                In<T> b, In<T, 2> dy, In<double, 2> sums, Out<T, 2> dx, double count, double eps,
                                bool relu) {
  map_channels(context, InputGradient<T>{{mean, variance, w, b, eps, relu}, sums, 1 / count}, x, dy, dx);
}

YOKE_INSTANTIATE(BatchNormMoments);
YOKE_INSTANTIATE(BatchNormTrack);
YOKE_INSTANTIATE(BatchNormRecall);
YOKE_INSTANTIATE(BatchNormForward);
YOKE_INSTANTIATE(BatchNormGradients);
YOKE_INSTANTIATE(BatchNormBackward);

}  // namespace yoke::detail
