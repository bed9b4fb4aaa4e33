#include <algorithm>

#include "yoke/codelets/norm/batch_norm_passes.hpp"
#include "yoke/codelets/support/pack.cuh"

// A thread keeps the constants of a few neighbouring channels in registers and walks down their cells.
// threadIdx.x and blockIdx.x pick the channels; threadIdx.y and blockIdx.y pick the cells.
namespace yoke::detail::batch_norm {
namespace {

/// One wave of blocks, with enough loads in flight to fill the memory bus.
constexpr int blocks_per_multiprocessor = 3;
template <class S, class Formula, int Taps>
constexpr int cells_in_flight = (sizeof(S) == 2 && (Taps > 1 || !Formula::reads_dy) ? 8 : 4) / Taps;

/// The channels of a block, and of one of its threads.
template <int Lanes>
struct Tile {
  int width, size = blockDim.x * Lanes, thread = threadIdx.y * blockDim.x + threadIdx.x;
  int first = blockIdx.x * size, column = first + threadIdx.x * Lanes;

  /// Whether this thread also does the work that is done once for the channel `first + thread`.
  __device__ bool owns_channel() const { return thread < size && first + thread < width; }
  __device__ Index position(const Cell& cell, int tap) const {
    return cell.first * width + (cell.distance(tap) * width + column);
  }
  __device__ Index output(const Cell& cell) const { return cell.output * width + column; }

  /// Each channel's constants take a chain of loads and a square root, so the block shares out the work.
  template <class Formula, class T>
  __device__ void work_out(const Formula& formula, Channel<T> (&channels)[Lanes]) const {
    __shared__ Channel<T> all[Warp::count * Lanes];
    if (owns_channel()) all[thread] = formula.channel(first + thread);
    __syncthreads();
    if (column >= width) return;
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) channels[lane] = all[threadIdx.x * Lanes + lane];
  }
};

/// What a thread has loaded of one cell.
template <class S, int Lanes, int Taps>
struct Loaded {
  Cell cell;
  Pack<S, Lanes> x[Taps], dy;

  __device__ auto choice(const Channel<Computed<S>>& channel, int lane) const {
    return channel.choose(x[0].at[lane], x[1].at[lane], x[2].at[lane], x[3].at[lane]);
  }
};

/// Loads a thread's cells a few at a time, calling `visit(loaded)` for each and `flush()` after each group.
template <bool Upwards, class Formula, int Taps, int Lanes, class S, class Visit, class Flush>
__device__ void walk(const Arrays<S>& arrays, Index cells, const Tile<Lanes>& tile, const Visit& visit,
                     const Flush& flush) {
  constexpr int at_once = cells_in_flight<S, Formula, Taps>;
  if (tile.column >= tile.width) return;
  const int stride = gridDim.y * blockDim.y;
  for (Index first = blockIdx.y * blockDim.y + threadIdx.y; first < cells; first += stride * at_once) {
    const auto left = static_cast<int>(min(cells - first, Index{stride} * at_once));
    Loaded<S, Lanes, Taps> group[at_once];
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      // Past the end a cell is loaded again, so that no branch separates the loads.
      const Index counted = first + (i * stride < left ? i * stride : 0);
      const Index number = Upwards ? cells - 1 - counted : counted;
      const Cell cell = group[i].cell = Taps == 1 ? Cell{number, number} : arrays.pools.cell(number);
#pragma unroll
      for (int tap = 0; tap < Taps; ++tap) group[i].x[tap] = load_pack<Lanes>(&arrays.x[tile.position(cell, tap)]);
      if constexpr (Formula::reads_dy) group[i].dy = load_pack<Lanes>(arrays.dy + tile.output(cell));
    }
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      if (i * stride < left) visit(group[i]);
    }
    flush();
  }
}

template <int Lanes, int Taps, class S, class Formula>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    map_kernel(Formula formula, Arrays<S> arrays, Index cells) {
  using T = Computed<S>;
  await_earlier_kernels();
  const Tile<Lanes> tile{static_cast<int>(arrays.x.extent(1))};
  Channel<T> channels[Lanes];
  tile.work_out(formula, channels);
  const auto map = [&](const Loaded<S, Lanes, Taps>& in) {
    Pack<S, Lanes> values[Taps];
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) {
      const T dy = Formula::reads_dy && in.cell.has(Taps - 1) ? T(in.dy.at[lane]) : 0;
      T chosen = 0;
      if constexpr (Taps > 1) chosen = in.choice(channels[lane], lane).tap;
#pragma unroll
      for (int tap = 0; tap < Taps; ++tap) {
        store(values[tap].at[lane], formula.value(channels[lane], in.x[tap].at[lane], chosen == tap ? dy : 0));
      }
    }
#pragma unroll
    for (int tap = 0; tap < Taps; ++tap) {
      if (in.cell.has(tap)) store_pack(arrays.out + tile.position(in.cell, tap), values[tap]);
    }
  };
  walk<false, Formula, Taps>(arrays, cells, tile, map, [] {});
}

/// Starts from the last cell, which the layer before left in the cache, and ends where the next pass begins. With
/// several blocks down the cells, their sums go to `partial`, as [channel][block].
template <int Lanes, int Taps, class S, class Formula>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    sum_kernel(Formula formula, Arrays<S> arrays, Index cells, Pair<double>* partial) {
  using T = Computed<S>;
  __shared__ Pair<double> shared[block_threads * Lanes];
  await_earlier_kernels();
  const Tile<Lanes> tile{static_cast<int>(arrays.x.extent(1))};
  Channel<T> channels[Lanes];
  tile.work_out(formula, channels);
  Pair<T> recent[Lanes] = {};
  Pair<double> sums[Lanes] = {};
  const auto add = [&](const Loaded<S, Lanes, Taps>& in) {
#pragma unroll
    for (int tap = 0; tap < Taps; ++tap) {
      if (!in.cell.has(tap)) continue;
#pragma unroll
      for (int lane = 0; lane < Lanes; ++lane) {
        recent[lane] += formula.terms(channels[lane], in.x[tap].at[lane], Formula::reads_dy ? T(in.dy.at[lane]) : 0);
      }
    }
    if constexpr (Taps > 1) {
      Pack<S, Lanes> chosen;
#pragma unroll
      for (int lane = 0; lane < Lanes; ++lane) store(chosen.at[lane], in.choice(channels[lane], lane).x);
      if (in.cell.has(Taps - 1)) store_pack(arrays.out + tile.output(in.cell), chosen);
    }
  };
  walk<true, Formula, Taps>(arrays, cells, tile, add, [&] {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) sums[lane] += recent[lane], recent[lane] = {};
  });
#pragma unroll
  for (int lane = 0; lane < Lanes; ++lane) shared[tile.thread * Lanes + lane] = sums[lane];
  __syncthreads();

  if (!tile.owns_channel()) return;
  Pair<double> total{};
  for (int y = 0; y < blockDim.y; ++y) total += shared[y * tile.size + tile.thread];
  if (partial) {
    partial[Index{tile.first + tile.thread} * gridDim.y + blockIdx.y] = total;
  } else {
    formula.finish(tile.first + tile.thread, total);
  }
}

/// A warp adds up one channel's partial sums.
template <class Formula>
struct Finish {
  Formula formula;
  const Pair<double>* partial;
  int parts;

  __device__ void operator()(Index c) const {
    Pair<double> sum{};
#pragma unroll 8
    for (int part = Warp::lane(); part < parts; part += Warp::count) sum += partial[c * parts + part];
    sum = {Warp::sum(sum.first), Warp::sum(sum.second)};
    if (Warp::lane() == 0) formula.finish(c, sum);
  }
};

/// Calls `run<Lanes, Taps>(shape, cells)` with the version of a kernel, and the grid, that suit the arrays.
template <class Formula, class S, class Run>
void choose_kernel(CudaContext& context, const Arrays<S>& arrays, const Run& run) {
  const Index width = arrays.x.extent(1), cells = arrays.pools.cells(arrays.x.extent(0));
  const auto with_taps = [&]<int Lanes, int Taps> {
    const Index packs = width / Lanes, tiles = divide_up(packs, Warp::count);
    const Index across = divide_up(packs, tiles), down = block_threads / across;
    const Index parts = std::min(divide_up(cells, down * cells_in_flight<S, Formula, Taps>),
                                 std::max<Index>(context.multiprocessors() * blocks_per_multiprocessor / tiles, 1));
    run.template operator()<Lanes, Taps>(LaunchShape{dim3(tiles, parts), dim3(across, down)}, cells);
  };
  const auto with_lanes = [&]<int Lanes> {
    if constexpr (Formula::meets_pools) {
      if (arrays.pools) return with_taps.template operator()<Lanes, Pools::taps>();
    }
    with_taps.template operator()<Lanes, 1>();
  };
  if (!fits_packs<pack_lanes<S>>(width, arrays.x.data, arrays.dy, arrays.out))
    return with_lanes.template operator()<1>();
  with_lanes.template operator()<pack_lanes<S>>();
}

}  // namespace

template <class S, class Formula>
void map_channels(CudaContext& context, const Formula& formula, const Arrays<S>& arrays) {
  choose_kernel<Formula>(context, arrays, [&]<int Lanes, int Taps>(const LaunchShape& shape, Index cells) {
    launch(context, map_kernel<Lanes, Taps, S, Formula>, shape, formula, arrays, cells);
  });
}

template <class S, class Formula>
void sum_channels(CudaContext& context, const Formula& formula, const Arrays<S>& arrays) {
  choose_kernel<Formula>(context, arrays, [&]<int Lanes, int Taps>(const LaunchShape& shape, Index cells) {
    const Index width = arrays.x.extent(1);
    const auto parts = static_cast<int>(shape.blocks.y);
    Pair<double>* partial = parts > 1 ? context.workspace<Pair<double>>(parts * width) : nullptr;
    launch(context, sum_kernel<Lanes, Taps, S, Formula>, shape, formula, arrays, cells, partial);
    if (partial) for_each_row(context, width, Finish<Formula>{formula, partial, parts});
  });
}

template <class Formula>
void for_each_channel(CudaContext& context, Index channels, const Formula& formula) {
  for_each(context, channels, formula);
}

YOKE_INSTANTIATE_BATCH_NORM(CudaContext);

}  // namespace yoke::detail::batch_norm
