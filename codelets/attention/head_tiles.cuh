#pragma once

#include "yoke/codelets/support/tensor_cores.cuh"

// The steps of a head, 64 at a time. A block has four warps, and each computes 16 rows of a tile. Of those a thread
// holds two, 8 apart. Features are padded with zeros to `Width`.
namespace yoke::detail {

inline constexpr int tile_steps = 64, tile_threads = 128;

/// A warp's 16 rows of sums, as blocks of 8 columns.
template <int Columns>
struct WarpSums {
  float at[Columns / 8][4] = {};

  /// Where entry `i` of a block lies in the tile.
  __device__ static int row(int i) { return threadIdx.x / Warp::count * 16 + Warp::lane() / 4 + i / 2 * 8; }
  __device__ static int column(int block, int i) { return block * 8 + Warp::lane() % 4 * 2 + i % 2; }

  template <class Body>
  __device__ static void for_each(const Body& body) {
#pragma unroll
    for (int block = 0; block < Columns / 8; ++block) {
#pragma unroll
      for (int i = 0; i < 4; ++i) body(block, i);
    }
  }

  /// Writes the first `rows` and `columns` of the tile, whose first row is at `to`.
  __device__ void store(BFloat16* to, Index stride, int rows, int columns) const {
    for_each([&](int block, int i) {
      if (i % 2 == 0 && row(i) < rows && block * 8 < columns)
        *reinterpret_cast<Bf16Pair*>(to + row(i) * stride + column(block, i)) = pair_of(at[block][i], at[block][i + 1]);
    });
  }
};

/// A warp's 16 rows as the left factor of products.
template <int Width>
struct WarpRows {
  Bf16Pair at[Width / 16][4];
};

/// In shared memory.
template <int Width>
struct alignas(16) Tile {
  BFloat16 at[tile_steps][Width + 8];  // the margin spreads a column over the banks

  /// Starts a copy, which `await_tiles` ends.
  __device__ void load(const BFloat16* from, Index stride, int rows, int columns) {
#pragma unroll
    for (int pack = threadIdx.x; pack < tile_steps * Width / 8; pack += tile_threads) {
      const int row = pack / (Width / 8), column = pack % (Width / 8) * 8;
      const bool exists = row < rows && column < columns;
      copy_or_clear_16_bytes(&at[row][column], exists ? from + row * stride + column : from, exists);
    }
  }

  __device__ WarpRows<Width> own_rows() const {
    WarpRows<Width> rows;
#pragma unroll
    for (int k = 0; k < Width / 16; ++k)
      load_blocks<false>(rows.at[k],
                         &at[threadIdx.x / Warp::count * 16 + Warp::lane() % 16][16 * k + Warp::lane() / 16 * 8]);
    return rows;
  }

  /// The products of a warp's rows with each of `Steps` rows of this tile.
  template <int Steps>
  __device__ WarpSums<Steps> products_with(const WarpRows<Width>& rows, int first = 0) const {
    WarpSums<Steps> sums;
#pragma unroll
    for (int k = 0; k < Width / 16; ++k) {
#pragma unroll
      for (int block = 0; block < Steps / 8; block += 2) {
        Bf16Pair b[4];
        load_blocks<false>(
            b, &at[first + 8 * block + Warp::lane() % 8 + Warp::lane() / 16 * 8][16 * k + Warp::lane() / 8 % 2 * 8]);
        multiply_add(sums.at[block], rows.at[k], b[0], b[1]);
        multiply_add(sums.at[block + 1], rows.at[k], b[2], b[3]);
      }
    }
    return sums;
  }

  /// sums += weights times those rows
  template <int Steps>
  __device__ void add_weighted(const WarpSums<Steps>& weights, WarpSums<Width>& sums, int first = 0) const {
#pragma unroll
    for (int k = 0; k < Steps / 16; ++k) {
      const auto &left = weights.at[2 * k], &right = weights.at[2 * k + 1];
      const Bf16Pair a[4] = {pair_of(left[0], left[1]), pair_of(left[2], left[3]), pair_of(right[0], right[1]),
                             pair_of(right[2], right[3])};
#pragma unroll
      for (int block = 0; block < Width / 8; block += 2) {
        Bf16Pair b[4];
        load_blocks<true>(b, &at[first + 16 * k + Warp::lane() % 16][8 * block + Warp::lane() / 16 * 8]);
        multiply_add(sums.at[block], a, b[0], b[1]);
        multiply_add(sums.at[block + 1], a, b[2], b[3]);
      }
    }
  }
};

__device__ inline void await_tiles() {
  await_copies();
  __syncthreads();
}

}  // namespace yoke::detail
