#include "yoke/codelets/elementwise/dropout.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/pack.cuh"

namespace yoke::detail {
namespace {

template <class S, int Lanes>
struct Drop {
  In<S, 2> x;
  In<Index> step;
  In<S> added;
  Out<S, 2> y;
  DropoutMask mask;
  Computed<S> scale;

  template <class Position>
  __device__ void operator()(Position pack) const {
    const Position width = x.extent(1), first = pack * Lanes;
    Pack<S, Lanes> values = load_pack<Lanes>(&x[first]), others{};
    if (added) others = load_pack<Lanes>(&added[first]);
    const Random sample = mask.of(step[0], first / width);
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane)
      store(values.at[lane],
            values.at[lane] * (mask.keeps(sample, first % width + lane) ? scale : 0) + others.at[lane]);
    store_pack(&y[first], values);
  }
};

}  // namespace

template <class S>
void ApplyDropout<S>::cuda(CudaContext& context, In<S, 2> x, In<Index> step, In<S> added, Out<S, 2> y,
                           Untimed<DropoutMask> mask, T scale) {
  const bool fits = x.size() < Index{1} << 31 && fits_packs<stored_lanes<S>>(x.extent(1), x.data, added.data, y.data);
  with_lanes<S>(fits, [&]<int Lanes> {
    for_each_position(context, x.size() / Lanes, Drop<S, Lanes>{x, step, added, y, mask.value, scale});
  });
}

template <class T>
void DrawUniform<T>::cuda(CudaContext& context, In<Index> step, Out<T, 2> y, Untimed<DropoutMask> mask) {
  for_each(context, y.size(),
           [=] __device__(Index i) { y[i] = at(mask.value.of(step[0], i / y.extent(1)), i % y.extent(1)); });
}

YOKE_INSTANTIATE_WITH_BF16(ApplyDropout);
YOKE_INSTANTIATE(DrawUniform);

}  // namespace yoke::detail
