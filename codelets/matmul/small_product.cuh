#pragma once

#include <bit>

#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {

/// A product this small lasts about as long as its launch. Own kernels then match cuBLAS and spare its start-up, which
/// takes longer than a small network's whole training.
inline bool is_small_product(Index rows, Index columns, Index depth) {
  return rows * columns * depth <= 1 << 21 && depth <= 8192;
}

/// The axis along which neighbouring threads read neighbouring values.
enum class Contiguous { depth, columns };

/// Calls `store(row, column, sum over k of term(row, column, k))` for each row and column. Its time is the latency of
/// its loads, so an entry is shared among as many threads as it takes to have them all in flight at once.
template <class Term, class Store>
class SmallProduct {
 public:
  SmallProduct(Index rows, Index columns, Index depth, Contiguous contiguous, const Term& term, const Store& store)
      : entries_(rows * columns), columns_(columns), depth_(depth), term_(term), store_(store) {
    constexpr unsigned most_threads = 1 << 17;
    const unsigned affordable = std::clamp<unsigned>(most_threads / std::max(entries_, 1U), 1, block_threads);
    lanes_ = std::min(std::bit_ceil<unsigned>(divide_up(depth, in_flight)), std::bit_floor(affordable));
    stride_ = contiguous == Contiguous::depth ? 1 : block_threads / lanes_;
    blocks = divide_up(entries_, block_threads / lanes_);
  }

  __device__ void compute(unsigned block) const {
    const int lane = threadIdx.x / stride_ % lanes_;
    const unsigned entry = (block * block_threads + threadIdx.x) / (stride_ * lanes_) * stride_ + threadIdx.x % stride_;
    const int row = min(entry, entries_ - 1) / columns_, column = min(entry, entries_ - 1) % columns_;
    await_earlier_kernels();
    const auto sum = sum_over_lanes(share_of(lane, row, column), lane);
    if (lane == 0 && entry < entries_) store_(row, column, sum);
  }

  unsigned blocks;

 private:
  static constexpr int in_flight = 4;

  __device__ auto share_of(int lane, int row, int column) const {
    if (depth_ == 1) return term_(row, column, 0);
    decltype(term_(0, 0, 0)) sum = 0;
    for (int first = lane; first < depth_; first += in_flight * lanes_) {
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        // A branch here would make each load wait for the one before.
        const int k = first + i * lanes_;
        const auto term = term_(row, column, min(k, depth_ - 1));
        sum += k < depth_ ? term : 0;
      }
    }
    return sum;
  }

  /// Only lane 0 gets the sum.
  template <class T>
  __device__ T sum_over_lanes(T sum, int lane) const {
    __shared__ T sums[block_threads];
    const unsigned span = stride_ * lanes_;
    unsigned distance = stride_;
    for (; distance < min(span, Warp::count); distance *= 2) sum += __shfl_xor_sync(~0U, sum, distance);
    if (distance == span) return sum;
    sums[threadIdx.x] = sum;
    __syncthreads();
#pragma unroll
    for (int i = 1; i < block_threads / Warp::count; ++i) {
      if (lane == 0 && i * distance < span) sum += sums[threadIdx.x + i * distance];
    }
    return sum;
  }

  unsigned entries_, columns_;
  int depth_;
  unsigned lanes_, stride_;  // an entry has `lanes_` threads of a block, `stride_` apart
  Term term_;
  Store store_;
};

template <class... Products>
__global__ void __launch_bounds__(block_threads) small_products_kernel(Products... products) {
  unsigned block = blockIdx.x;
  (... || (block < products.blocks ? (products.compute(block), true) : (block -= products.blocks, false)));
}

/// Computes independent products in one kernel.
template <class... Products>
void compute_together(CudaContext& context, const Products&... products) {
  launch(context, small_products_kernel<Products...>, {(... + products.blocks)}, products...);
}

}  // namespace yoke::detail
