#include "yoke/codelets/attention/rotary.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/pack.cuh"

namespace yoke::detail {
namespace {

template <class S, int Lanes, class T = Computed<S>>
struct TurnPairs {
  In<S, 4> x;
  In<T, 3> turns;
  Out<S, 4> y;
  bool interleaved;
  T direction;

  template <class Position>
  __device__ void operator()(Position pack) const {
    const Position pairs = turns.extent(2), row = pack * Lanes / pairs, i = pack * Lanes % pairs;
    const Position first = row * 2 * pairs + (interleaved ? 2 * i : i), second = first + (interleaved ? 1 : pairs);
    const T* const angles = &turns(row / static_cast<Position>(x.extent(2)) % static_cast<Position>(x.extent(1)), 0, i);
    const Pack<T, Lanes> cosines = load_pack<Lanes>(angles), sines = load_pack<Lanes>(angles + pairs);
    Pack<S, Lanes> a = load_pack<Lanes>(&x[first]), b = load_pack<Lanes>(&x[second]);
#pragma unroll
    for (int l = 0; l < Lanes; ++l)
      Rotate<S>::turn(a.at[l], b.at[l], cosines.at[l], direction * sines.at[l], a.at[l], b.at[l]);
    store_pack(&y[first], a), store_pack(&y[second], b);
  }
};

}  // namespace

template <class S>
void Rotate<S>::cuda(CudaContext& context, In<S, 4> x, In<T, 3> turns, Out<S, 4> y, bool interleaved, T direction) {
  const bool fits = !interleaved && fits_packs<stored_lanes<S>>(turns.extent(2), x.data, turns.data, y.data);
  with_lanes<S>(fits && x.size() < Index{1} << 31, [&]<int Lanes> {
    for_each_position(context, x.size() / 2 / Lanes, TurnPairs<S, Lanes>{x, turns, y, interleaved, direction});
  });
}

YOKE_INSTANTIATE_WITH_BF16(Rotate);

}  // namespace yoke::detail
