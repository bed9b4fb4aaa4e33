#include <numeric>

#include "yoke/codelets/pool/relu_pool.hpp"
#include "yoke/codelets/support/pack.cuh"

namespace yoke::detail {
namespace {

/// A thread has one pool of a few neighbouring filters. `run` threads take the next filters before the pixel changes:
/// all of them if y is channels-last, and otherwise only as many as fill a sector of `full`.
template <int Lanes>
struct Pools {
  NarrowConvolution shape;
  int down, across, packs = shape.conv.filters / Lanes, run = shape.planar ? std::gcd(packs, 4) : packs;

  Index count() const { return Index{shape.conv.samples} * down * across * packs; }

  struct Place {
    Index full, pooled;
    int row, column, filter;
  };
  template <class Position>
  __device__ Place at(Position position) const {
    const auto take = [&](Position extent) {
      const auto index = static_cast<int>(position % extent);
      position /= extent;
      return index;
    };
    const int in_run = take(run), column = take(across), row = take(down);
    const int filter = (take(packs / run) * run + in_run) * Lanes;
    const Convolution& conv = shape.conv;
    return {((Index(position) * conv.out_rows + 2 * row) * conv.out_columns + 2 * column) * conv.filters + filter,
            shape.position(position, row * shape.columns() + column, filter), row, column, filter};
  }
  __device__ int tap_offset(int tap) const { return (tap / 2 * shape.conv.out_columns + tap % 2) * shape.conv.filters; }
};

template <class T, int Lanes>
struct Forward {
  Pools<Lanes> pools;
  const T *full, *b;
  T* y;
  std::uint8_t* choice;

  template <class Position>
  __device__ void operator()(Position position) const {
    const auto place = pools.at(position);
    Pack<T, Lanes> x[4], values;
    Pack<std::uint8_t, Lanes> choices;
#pragma unroll
    for (int tap = 0; tap < 4; ++tap) x[tap] = load_pack<Lanes>(full + place.full + pools.tap_offset(tap));
#pragma unroll
    for (int f = 0; f < Lanes; ++f) {
      const T bias = b ? b[place.filter + f] : 0;
      const Pooled<T> best = relu_pool(x[0].at[f] + bias, x[1].at[f] + bias, x[2].at[f] + bias, x[3].at[f] + bias);
      values.at[f] = best.value, choices.at[f] = best.choice;
    }
    if (!pools.shape.planar) return store_pack(y + place.pooled, values), store_pack(choice + place.pooled, choices);
#pragma unroll
    for (int f = 0; f < Lanes; ++f) {
      const Index to = place.pooled + f * pools.shape.pixels();
      y[to] = values.at[f], choice[to] = choices.at[f];
    }
  }
};

/// An odd last row or column is in no pool, and gets zeros.
template <class T, int Lanes>
struct Backward {
  Pools<Lanes> pools;
  const T* dy;
  const std::uint8_t* choice;
  T* full;

  template <class Position>
  __device__ void operator()(Position position) const {
    const auto place = pools.at(position);
    const NarrowConvolution& shape = pools.shape;
    const bool has_right = place.column < shape.columns(), has_below = place.row < shape.rows();
    Pack<T, Lanes> values{};
    Pack<std::uint8_t, Lanes> choices{};
    if (has_right && has_below && !shape.planar) {
      values = load_pack<Lanes>(dy + place.pooled), choices = load_pack<Lanes>(choice + place.pooled);
    } else if (has_right && has_below) {
#pragma unroll
      for (int f = 0; f < Lanes; ++f) {
        const Index from = place.pooled + f * shape.pixels();
        values.at[f] = dy[from], choices.at[f] = choice[from];
      }
    }
#pragma unroll
    for (int tap = 0; tap < 4; ++tap) {
      Pack<T, Lanes> passed;
#pragma unroll
      for (int f = 0; f < Lanes; ++f) passed.at[f] = choices.at[f] == tap ? values.at[f] : 0;
      if ((tap % 2 == 0 || has_right) && (tap < 2 || has_below))
        store_pack(full + place.full + pools.tap_offset(tap), passed);
    }
  }
};

template <template <class, int> class Pass, class T, class... Tensors>
void run(CudaContext& context, const NarrowConvolution& shape, int down, int across, bool is_packed,
         Tensors... tensors) {
  const auto with_lanes = [&]<int Lanes> {
    const Pools<Lanes> pools{shape, down, across};
    for_each_position(context, pools.count(), Pass<T, Lanes>{pools, tensors...});
  };
  is_packed ? with_lanes.template operator()<pack_lanes<T>>() : with_lanes.template operator()<1>();
}

}  // namespace

template <class T>
void relu_pool_forward(CudaContext& context, const NarrowConvolution& shape, const T* full, const T* b, T* y,
                       std::uint8_t* choice) {
  run<Forward, T>(context, shape, shape.rows(), shape.columns(),
                  fits_packs<pack_lanes<T>>(shape.conv.filters, full, y, choice), full, b, y, choice);
}

template <class T>
void relu_pool_backward(CudaContext& context, const NarrowConvolution& shape, const T* dy, const std::uint8_t* choice,
                        T* full) {
  run<Backward, T>(context, shape, (shape.conv.out_rows + 1) / 2, (shape.conv.out_columns + 1) / 2,
                   fits_packs<pack_lanes<T>>(shape.conv.filters, full, dy, choice), dy, choice, full);
}

YOKE_INSTANTIATE_RELU_POOL(CudaContext, float);
YOKE_INSTANTIATE_RELU_POOL(CudaContext, double);

}  // namespace yoke::detail
