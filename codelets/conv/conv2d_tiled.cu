// A block copies a tile of the padded image into shared memory, as one plane per channel. A thread then takes a brick
// of 2x4 output pixels for a few filters, so that each value it reads from there feeds a dozen multiplications or more.

#include <algorithm>
#include <type_traits>

#include <cuda_pipeline.h>

#include "yoke/codelets/conv/conv2d_tiled.hpp"
#include "yoke/codelets/conv/filter_sums.cuh"
#include "yoke/codelets/pool/relu_pool.hpp"
#include "yoke/codelets/support/pack.cuh"

namespace yoke::detail {
namespace {

constexpr int threads = 128, most_channels = 4;
constexpr int brick_rows = 2, brick_columns = 4;

/// Divides by multiplying. It is exact while the dividend times the divisor is below 2^31.
struct Divisor {
  int value;
  unsigned reciprocal;

  explicit Divisor(Index divisor) : value(divisor), reciprocal(divide_up(Index{1} << 31, divisor)) {}

  struct Parts {
    int quotient, remainder;
  };
  __device__ Parts split(int dividend) const {
    const auto quotient = static_cast<int>(__umulhi(2 * dividend, reciprocal));
    return {quotient, dividend - quotient * value};
  }
};

/// Where a tile or a brick starts, in the convolution's output.
struct Corner {
  int sample, row, column;
};

/// How the images are cut into tiles of `down` x `across` bricks.
struct Tiling {
  int down, tiles_down, tiles_across, rows;
  Divisor across, bricks, pitch;

  /// Gives about `wanted` tiles, unless they would then have fewer than `least` bricks, or outgrow the shared memory
  /// that `other_floats` leave.
  static Tiling of(const NarrowConvolution& shape, Index wanted, Index least, Index other_floats = 0) {
    constexpr Index block_floats = (48 << 10) / sizeof(float), most_across = 32, most_bricks = 256;
    const Index most_floats = std::min<Index>(8192, block_floats - other_floats);
    const Index all_down = divide_up(shape.rows() * shape.pool, brick_rows);
    const Index all_across = divide_up(shape.columns() * shape.pool, brick_columns);
    const Index tiles_across = divide_up(all_across, most_across), across = divide_up(all_across, tiles_across);
    const Index pitch = (across + 1) * brick_columns, halo = shape.conv.window.y.size - 1;
    const Index bricks = std::max(divide_up(all_down * all_across * shape.conv.samples, wanted), least);
    const Index tallest = std::min({divide_up(bricks, across), most_bricks / across,
                                    (most_floats / shape.conv.channels / pitch - halo) / brick_rows});
    const Index tiles_down = divide_up(all_down, tallest), down = divide_up(all_down, tiles_down);
    return {static_cast<int>(down),
            static_cast<int>(tiles_down),
            static_cast<int>(tiles_across),
            static_cast<int>(down * brick_rows + halo),
            Divisor(across),
            Divisor(down * across),
            Divisor(pitch)};
  }

  __host__ __device__ int plane() const { return rows * pitch.value; }
  __host__ __device__ int count(const Convolution& conv) const { return conv.samples * tiles_down * tiles_across; }
  __device__ Corner corner(unsigned tile) const {
    const unsigned line = tile / tiles_across;
    return {static_cast<int>(line / tiles_down), static_cast<int>(line % tiles_down) * down * brick_rows,
            static_cast<int>(tile % tiles_across) * across.value * brick_columns};
  }

  /// Returns once the whole block can read this tile, and whatever else its threads began to copy.
  __device__ void copy(const Convolution& conv, const Corner& tile, const float* x, float* planes) const {
    const float* image = x + tile.sample * conv.in_image();
    const int top = tile.row - conv.window.y.padding, left = tile.column - conv.window.x.padding;
    for (int i = threadIdx.x; i < plane(); i += threads) {
      const auto [row, column] = pitch.split(i);
      if (static_cast<unsigned>(top + row) < conv.rows && static_cast<unsigned>(left + column) < conv.columns) {
        const float* pixel = image + ((top + row) * conv.columns + left + column) * conv.channels;
#pragma unroll
        for (int c = 0; c < most_channels; ++c) {
          if (c < conv.channels) __pipeline_memcpy_async(planes + c * plane() + i, pixel + c, sizeof(float));
        }
      } else {
#pragma unroll 1
        for (int c = 0; c < conv.channels; ++c) planes[c * plane() + i] = 0;
      }
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
  }
};

struct Brick : Corner {
  int offset;  ///< of its first input within a plane

  __device__ Brick(const Tiling& tiling, const Corner& tile, int number) {
    const auto [i, j] = tiling.across.split(number);
    sample = tile.sample, row = tile.row + i * brick_rows, column = tile.column + j * brick_columns;
    offset = i * brick_rows * tiling.pitch.value + j * brick_columns;
  }
};

/// One channel's inputs under a brick.
template <int Size>
struct Inputs {
  Pack<float, 4> rows[brick_rows + Size - 1][2];

  __device__ Inputs(const float* first, int pitch) {
#pragma unroll
    for (int i = 0; i < brick_rows + Size - 1; ++i) {
      rows[i][0] = load_pack<4>(first + i * pitch), rows[i][1] = load_pack<4>(first + i * pitch + 4);
    }
  }

  /// Calls `term(tap, row, column, input)` for each tap of the kernel at each pixel of the brick.
  template <class Term>
  __device__ void for_each_term(const Term& term) const {
#pragma unroll
    for (int tap = 0; tap < Size * Size; ++tap) {
#pragma unroll
      for (int pixel = 0; pixel < brick_rows * brick_columns; ++pixel) {
        const int i = pixel / brick_columns, j = pixel % brick_columns, column = j + tap % Size;
        term(tap, i, j, rows[i + tap / Size][column / 4].at[column % 4]);
      }
    }
  }
};

/// The values of `Filters` neighbouring filters at each of a brick's outputs, in y or a tensor laid out like it.
template <int Pool, int Filters>
struct Outputs {
  static constexpr int rows = brick_rows / Pool, columns = brick_columns / Pool;

  Index first;
  int row_stride, column_stride, filter_stride, rows_left, columns_left, filters_left;
  bool is_packed;

  __device__ Outputs(const NarrowConvolution& shape, const Brick& brick, int filter, bool packed) : is_packed(packed) {
    const int height = shape.conv.out_rows / Pool, width = shape.conv.out_columns / Pool;
    const int row = brick.row / Pool, column = brick.column / Pool;
    column_stride = shape.pixel_stride(), row_stride = width * column_stride;
    filter_stride = shape.planar ? height * width : 1;
    rows_left = height - row, columns_left = width - column, filters_left = shape.conv.filters - filter;
    first = Index{brick.sample} * (height * width * shape.conv.filters) +
            (row * row_stride + column * column_stride + filter * filter_stride);
  }

  /// Gives zeros outside the tensor.
  template <class S>
  __device__ Pack<S, Filters> load(const S* tensor, int i, int j) const {
    Pack<S, Filters> values{};
    const S* from = tensor + first + (i * row_stride + j * column_stride);
    const bool is_inside = i < rows_left && j < columns_left;
    if (is_packed) return is_inside ? load_pack<Filters>(from) : values;
#pragma unroll
    for (int f = 0; f < Filters; ++f) {
      if (is_inside && f < filters_left) values.at[f] = from[f * filter_stride];
    }
    return values;
  }

  template <class S>
  __device__ void store(S* tensor, int i, int j, const Pack<S, Filters>& values) const {
    if (i >= rows_left || j >= columns_left) return;
    S* to = tensor + first + (i * row_stride + j * column_stride);
    if (is_packed) return store_pack(to, values);
#pragma unroll
    for (int f = 0; f < Filters; ++f) {
      if (f < filters_left) to[f * filter_stride] = values.at[f];
    }
  }
};

constexpr int forward_filters = 4;

/// The weights of a group of filters are [channel][tap][filter]. An odd stride keeps the groups in different banks.
__host__ __device__ int group_stride(const Convolution& conv) {
  return (conv.window.taps() * conv.channels | 1) * forward_filters;
}

/// A block per tile. Its threads share out the pairs of a brick and a group of filters.
template <int Size, int Pool, bool IsPacked, class Y>
__global__ void __launch_bounds__(threads, Size == 3 ? 6 : 4)
    forward_kernel(NarrowConvolution shape, Tiling tiling, Divisor groups, const float* x, const float* w,
                   const float* b, Y* y, std::uint8_t* choice) {
  constexpr int taps = Size * Size, filters = forward_filters;
  extern __shared__ __align__(16) float planes[];
  const Convolution& conv = shape.conv;
  float* biases = planes + conv.channels * tiling.plane();
  float* weights = biases + groups.value * filters;
  await_earlier_kernels();

  for (int i = threadIdx.x; i < conv.filters * taps; i += threads) {
    const int filter = i / taps, tap = i % taps;
    float* to = weights + filter / filters * group_stride(conv) + tap * filters + filter % filters;
#pragma unroll 1
    for (int c = 0; c < conv.channels; ++c) {
      __pipeline_memcpy_async(to + c * taps * filters, w + i * conv.channels + c, sizeof(float));
    }
  }
  if (threadIdx.x < conv.filters) {
    b ? __pipeline_memcpy_async(biases + threadIdx.x, b + threadIdx.x, sizeof(float)) : void(biases[threadIdx.x] = 0);
  }
  const Corner tile = tiling.corner(blockIdx.x);
  tiling.copy(conv, tile, x, planes);

  for (int item = threadIdx.x; item < tiling.bricks.value * groups.value; item += threads) {
    // Neighbouring threads write neighbouring outputs in either layout.
    const auto [slow, fast] = (shape.planar ? tiling.bricks : groups).split(item);
    const int group = shape.planar ? slow : fast;
    const Brick brick(tiling, tile, shape.planar ? fast : slow);
    if (brick.row >= conv.out_rows) continue;

    Pack<float, filters> sums[brick_rows][brick_columns];
#pragma unroll
    for (int pixel = 0; pixel < brick_rows * brick_columns; ++pixel) {
      sums[pixel / brick_columns][pixel % brick_columns] = load_pack<filters>(biases + group * filters);
    }
#pragma unroll 1
    for (int c = 0; c < conv.channels; ++c) {
      const float* kernel = weights + group * group_stride(conv) + c * taps * filters;
      const Inputs<Size> inputs(planes + c * tiling.plane() + brick.offset, tiling.pitch.value);
      inputs.for_each_term([&](int tap, int i, int j, float input) {
        const auto weight = load_pack<filters>(kernel + tap * filters);
#pragma unroll
        for (int f = 0; f < filters; ++f) sums[i][j].at[f] += weight.at[f] * input;
      });
    }

    const Outputs<Pool, filters> outputs(shape, brick, group * filters, IsPacked);
#pragma unroll
    for (int pixel = 0; pixel < outputs.rows * outputs.columns; ++pixel) {
      const int i = pixel / outputs.columns, j = pixel % outputs.columns;
      Pack<Y, filters> values;
      Pack<std::uint8_t, filters> choices;
#pragma unroll
      for (int f = 0; f < filters; ++f) {
        if constexpr (Pool == 1) {
          store(values.at[f], sums[i][j].at[f]);
        } else {
          const auto best =
              relu_pool(sums[0][2 * j].at[f], sums[0][2 * j + 1].at[f], sums[1][2 * j].at[f], sums[1][2 * j + 1].at[f]);
          values.at[f] = best.value, choices.at[f] = best.choice;
        }
      }
      outputs.store(y, i, j, values);
      if constexpr (Pool == 2) outputs.store(choice, i, j, choices);
    }
  }
}

template <int Size>
constexpr int backward_filters = Size == 3 ? 4 : 2;
constexpr int backward_blocks_per_multiprocessor = 4;

/// In the backward pass a thread keeps the sums of one channel and one group of filters. Those with the same sums are
/// a team, and share out the bricks.
struct Teams {
  int groups, members;
  bool planar;

  /// Neighbouring threads read neighbouring gradients in either layout.
  __device__ int member_stride() const { return planar ? 1 : groups; }
  __device__ int group_stride() const { return planar ? members : 1; }
  __device__ int channel_stride() const { return groups * members; }
};

/// Each block walks over tiles, and leaves its sums in `partial` for `add_up_blocks`.
template <int Size, int Pool, bool IsPacked, class Y>
__global__ void __launch_bounds__(threads, backward_blocks_per_multiprocessor)
    backward_kernel(NarrowConvolution shape, Tiling tiling, Teams teams, const float* x, const Y* dy,
                    const std::uint8_t* choice, float* partial) {
  constexpr int taps = Size * Size, filters = backward_filters<Size>;
  extern __shared__ __align__(16) float planes[];
  const Convolution& conv = shape.conv;
  const int member = threadIdx.x / teams.member_stride() % teams.members;
  const int group = threadIdx.x / teams.group_stride() % teams.groups, channel = threadIdx.x / teams.channel_stride();
  await_earlier_kernels();

  float sums[filters][taps + 1] = {};  // the last is the bias's
  for (int number = blockIdx.x; number < tiling.count(conv); number += gridDim.x) {
    const Corner tile = tiling.corner(number);
    tiling.copy(conv, tile, x, planes);
    for (int item = member; item < tiling.bricks.value && channel < conv.channels; item += teams.members) {
      const Brick brick(tiling, tile, item);
      const Outputs<Pool, filters> outputs(shape, brick, group * filters, IsPacked);
      float gradients[brick_rows][brick_columns][filters];
#pragma unroll
      for (int pixel = 0; pixel < outputs.rows * outputs.columns; ++pixel) {
        const int i = pixel / outputs.columns, j = pixel % outputs.columns;
        const auto values = outputs.load(dy, i, j);
        const auto choices = Pool == 2 ? outputs.load(choice, i, j) : Pack<std::uint8_t, filters>{};
#pragma unroll
        for (int f = 0; f < filters; ++f) {
#pragma unroll
          for (int q = 0; q < Pool * Pool; ++q) {
            const float gradient = choices.at[f] == q ? static_cast<float>(values.at[f]) : 0;
            gradients[i + q / Pool][j * Pool + q % Pool][f] = gradient;
          }
          if (choices.at[f] != NarrowConvolution::no_choice) sums[f][taps] += values.at[f];
        }
      }
      const Inputs<Size> inputs(planes + channel * tiling.plane() + brick.offset, tiling.pitch.value);
      inputs.for_each_term([&](int tap, int i, int j, float input) {
#pragma unroll
        for (int f = 0; f < filters; ++f) sums[f][tap] += gradients[i][j][f] * input;
      });
    }
    __syncthreads();
  }

  float* all_sums = planes;
#pragma unroll
  for (int i = 0; i < filters * (taps + 1); ++i)
    all_sums[i * (threads + 1) + threadIdx.x] = sums[i / (taps + 1)][i % (taps + 1)];
  __syncthreads();
  const int patch = taps * conv.channels, count = conv.filters * (patch + 1);
  for (int i = threadIdx.x; i < conv.filters * (taps + 1); i += threads) {
    const int filter = i / (taps + 1), tap = i % (taps + 1);
    for (int c = 0; c < (tap < taps ? conv.channels : 1); ++c) {
      const float* from = all_sums + (filter % filters * (taps + 1) + tap) * (threads + 1) +
                          c * teams.channel_stride() + filter / filters * teams.group_stride();
      float sum = 0;
#pragma unroll 8
      for (int other = 0; other < teams.members; ++other) sum += from[other * teams.member_stride()];
      partial[blockIdx.x * count + filter * (patch + 1) + tap * conv.channels + c] = sum;
    }
  }
}

/// Calls `run<Size, Pool>()` if there are kernels for this shape.
template <class Y, class Run>
bool with_constants(const NarrowConvolution& shape, const Run& run) {
  const auto& [down, across] = shape.conv.window;
  if (down.size != across.size || down.dilation != 1 || across.dilation != 1 || (down.size != 3 && down.size != 5)) {
    return false;
  }
  const auto with_size = [&]<int Size> {
    if constexpr (std::is_same_v<Y, float>) {
      if (shape.pool == 2) return run.template operator()<Size, 2>();
    }
    run.template operator()<Size, 1>();
  };
  down.size == 3 ? with_size.template operator()<3>() : with_size.template operator()<5>();
  return true;
}

}  // namespace

template <class Y>
bool tiled_forward(CudaContext& context, const NarrowConvolution& shape, const float* x, const float* w, const float* b,
                   Y* y, std::uint8_t* choice) {
  const Convolution& conv = shape.conv;
  return with_constants<Y>(shape, [&]<int Size, int Pool> {
    const Divisor groups(divide_up(conv.filters, forward_filters));
    const int parameters = groups.value * (forward_filters + group_stride(conv));
    const Tiling tiling =
        Tiling::of(shape, context.multiprocessors() * (Size == 3 ? 6 : 4), threads / 2 / groups.value, parameters);
    const int floats = conv.channels * tiling.plane() + parameters;
    const bool is_packed = !shape.planar && fits_packs<forward_filters>(conv.filters, y, choice);
    launch(context, is_packed ? forward_kernel<Size, Pool, true, Y> : forward_kernel<Size, Pool, false, Y>,
           {static_cast<unsigned>(tiling.count(conv)), threads, floats * sizeof(float)}, shape, tiling, groups, x, w, b,
           y, choice);
  });
}

template <class Y>
bool tiled_backward(CudaContext& context, const NarrowConvolution& shape, const float* x, const Y* dy,
                    const std::uint8_t* choice, float* dw, float* db) {
  const Convolution& conv = shape.conv;
  return with_constants<Y>(shape, [&]<int Size, int Pool> {
    constexpr int filters = backward_filters<Size>;
    // `is_narrow` bounds the number of weights, and so there are no more teams than threads.
    const auto groups = static_cast<int>(divide_up(conv.filters, filters));
    const Teams teams{groups, threads / (groups * conv.channels), shape.planar};
    const int most_blocks = context.multiprocessors() * backward_blocks_per_multiprocessor;
    const Tiling tiling = Tiling::of(shape, most_blocks, teams.members);
    const int blocks = std::min(tiling.count(conv), most_blocks);
    const int floats = std::max(conv.channels * tiling.plane(), filters * (Size * Size + 1) * (threads + 1));
    float* partial = context.workspace<float>(Index{blocks} * conv.filters * (conv.patch() + 1));
    const bool is_packed = !shape.planar && fits_packs<filters>(conv.filters, dy, choice);
    launch(context, is_packed ? backward_kernel<Size, Pool, true, Y> : backward_kernel<Size, Pool, false, Y>,
           {static_cast<unsigned>(blocks), threads, floats * sizeof(float)}, shape, tiling, teams, x, dy, choice,
           partial);
    add_up_blocks(context, conv, partial, blocks, dw, db);
  });
}

#define YOKE_INSTANTIATE_TILED(Y)                                                                                   \
  template bool tiled_forward(CudaContext&, const NarrowConvolution&, const float*, const float*, const float*, Y*, \
                              std::uint8_t*);                                                                       \
  template bool tiled_backward(CudaContext&, const NarrowConvolution&, const float*, const Y*, const std::uint8_t*, \
                               float*, float*)

YOKE_INSTANTIATE_TILED(float);
YOKE_INSTANTIATE_TILED(BFloat16);

}  // namespace yoke::detail
