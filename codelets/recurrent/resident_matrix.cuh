#pragma once

#include "yoke/codelets/support/cluster.cuh"

namespace yoke::detail {

/// How the blocks of a cluster share out a layer's units. Each block has at least one.
struct UnitDivision {
  int units, blocks, per_block;

  /// Thread u of a block looks after that block's unit u, if there is one.
  __device__ int first_unit() const { return blockIdx.x % blocks * per_block; }
  __device__ bool holds(int local_unit) const { return local_unit < per_block && first_unit() + local_unit < units; }
};

/// The most rows that a ResidentMatrix can have.
inline constexpr int most_resident_rows = 1024;

/// A row-major matrix [Inputs * units, Outputs * units], held in the registers of a cluster, by which one vector after
/// another is multiplied. Each unit's thread gives `Inputs` entries of the vector and gets `Outputs` of the product.
///
/// A block holds its units' columns. A thread holds four of those, over one slice of the rows, so that each value that
/// it reads from shared memory feeds four multiplications.
template <class T, int Inputs, int Outputs>
class ResidentMatrix {
  static constexpr int tile_rows = 128 / sizeof(T), tile_columns = 4;

 public:
  struct Shared {
    ClusterExchange exchange;
    alignas(16) T vectors[2][most_resident_rows];  ///< zero past the last row
    T sums[2][block_threads * tile_columns];  ///< [slice][column]; two, so that a barrier lies between two uses of each
  };

  static int threads_needed(const UnitDivision& division) {
    return round_up(std::max(groups_of(division) * slices_of(division), division.per_block), Warp::count);
  }

  __device__ ResidentMatrix(const UnitDivision& division, Shared& shared)
      : division_(division),
        shared_(shared),
        first_unit_(division.first_unit()),
        groups_(groups_of(division)),
        slices_(slices_of(division)),
        group_(threadIdx.x % groups_),
        slice_(threadIdx.x / groups_) {
    for (int i = threadIdx.x; i < most_resident_rows; i += blockDim.x) shared.vectors[0][i] = shared.vectors[1][i] = 0;
    shared.exchange.open(division.blocks);
  }
  __device__ ~ResidentMatrix() { shared_.exchange.close(division_.blocks); }

  /// Past the matrix's edges a tile holds copies of other entries, which meet zeros or give sums that nobody reads.
  __device__ void load(const T* matrix) {
    const int units = division_.units, width = Outputs * units;
    unsigned columns[tile_columns];
    for (int j = 0; j < tile_columns; ++j) {
      const int output = (group_ + j * groups_) / division_.per_block;
      const int local_unit = (group_ + j * groups_) % division_.per_block;
      columns[j] = min(output * units + first_unit_ + local_unit, width - 1);
    }
#pragma unroll
    for (int i = 0; i < tile_rows; ++i) {
      const unsigned row = min(slice_ * tile_rows + i, Inputs * units - 1);
#pragma unroll
      for (int j = 0; j < tile_columns; ++j) tile_[i][j] = matrix[row * width + columns[j]];
    }
  }

  /// Called by the threads that have a unit.
  __device__ void send(const T (&entries)[Inputs]) {
    T* place = &shared_.vectors[round_ & 1][first_unit_ + threadIdx.x];
#pragma unroll 1
    for (int block = 0; block < division_.blocks; ++block) {
#pragma unroll
      for (int i = 0; i < Inputs; ++i)
        shared_.exchange.send(division_.blocks, round_, block, place + i * division_.units, entries[i]);
    }
  }

  /// Called by all threads. Adds the product of the vector that was last sent to `entries`.
  __device__ void add_product(T (&entries)[Outputs]) {
    shared_.exchange.receive(division_.blocks, round_, Inputs * division_.units * sizeof(T));
    const T* vector = shared_.vectors[round_ & 1];
    T* slice_sums = shared_.sums[round_++ & 1];
    const int columns = groups_ * tile_columns;
    if (slice_ < slices_) {
      const auto* part = static_cast<const T*>(__builtin_assume_aligned(vector + slice_ * tile_rows, 16));
      T sums[tile_columns] = {};
#pragma unroll
      for (int i = 0; i < tile_rows; ++i) {
#pragma unroll
        for (int j = 0; j < tile_columns; ++j) sums[j] += part[i] * tile_[i][j];
      }
#pragma unroll
      for (int j = 0; j < tile_columns; ++j) slice_sums[slice_ * columns + group_ + j * groups_] = sums[j];
    }
    __syncthreads();
    if (!division_.holds(threadIdx.x)) return;
#pragma unroll(16 / Outputs)
    for (int slice = 0; slice < slices_; ++slice) {
#pragma unroll
      for (int i = 0; i < Outputs; ++i)
        entries[i] += slice_sums[slice * columns + i * division_.per_block + threadIdx.x];
    }
  }

 private:
  YOKE_HOST_DEVICE static int groups_of(const UnitDivision& d) {
    return divide_up(Outputs * d.per_block, tile_columns);
  }
  YOKE_HOST_DEVICE static int slices_of(const UnitDivision& d) { return divide_up(Inputs * d.units, tile_rows); }

  UnitDivision division_;
  Shared& shared_;
  int first_unit_, groups_, slices_, group_, slice_, round_ = 0;
  T tile_[tile_rows][tile_columns];
};

}  // namespace yoke::detail
