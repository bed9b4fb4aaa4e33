#include <bit>

#include "yoke/codelets/reduce/reductions.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

/// Entry (o, part, i) reduces `span` of the axis. It has `lanes` threads of one block, which lie `stride` apart.
struct Sharing {
  Index entries, parts, span;
  unsigned lanes, stride;
};

template <class S, class Op, class T = Computed<S>>
__global__ void __launch_bounds__(block_threads) reduce_kernel(In<S, 3> x, Sharing sharing, T scale, T* y) {
  __shared__ T results[block_threads];
  const Op combine;
  const auto [entries, parts, span, lanes, stride] = sharing;
  const unsigned thread = threadIdx.x, lane = thread / stride % lanes;
  const Index entry =
      Index{blockIdx.x} * (block_threads / lanes) + thread / (stride * lanes) * stride + thread % stride;
  const Index length = x.extent(1), inner = x.extent(2), slab = entry / inner, first = slab % parts * span;
  const Index end = entry < entries ? std::min(first + span, length) : 0;
  const Index start = slab / parts * length * inner + entry % inner;
  await_earlier_kernels();

  T result = Op::neutral;
#pragma unroll 8
  for (Index k = first + lane; k < end; k += lanes) result = combine(result, T(x[start + k * inner]));
  for (unsigned half = lanes / 2; half > 0; half /= 2) {
    if (lane >= half && lane < 2 * half) results[thread] = result;
    __syncthreads();
    if (lane < half) result = combine(result, results[thread + half * stride]);
  }
  if (lane == 0 && entry < entries) y[entry] = scale * result;
}

Sharing share(CudaContext& context, Index outer, Index length, Index inner) {
  constexpr Index in_flight = 8;
  const auto power_below = [](Index n) { return static_cast<Index>(std::bit_floor<std::uint64_t>(n)); };
  // Neighbouring threads read neighbouring values: along the inner axis as far as it goes, then along the reduced one.
  const Index across = power_below(std::min<Index>(inner, Warp::count));
  const Index lanes = power_below(std::clamp<Index>(length / (in_flight / 2), 1, block_threads / across));
  const Index filling = divide_up(context.multiprocessors() * Index{2048}, outer * inner * lanes);
  const Index parts = std::max(
      {divide_up(length, lanes * longest_chain), std::min(filling, length / (lanes * 4 * in_flight)), Index{1}});
  return {outer * parts * inner, parts, round_up(divide_up(length, parts), lanes), static_cast<unsigned>(lanes),
          static_cast<unsigned>(across < Warp::count ? across : block_threads / lanes)};
}

template <class S, class Op, class T = Computed<S>>
void reduce(CudaContext& context, In<S, 3> x, T scale, T* y) {
  const Sharing sharing = share(context, x.extent(0), x.extent(1), x.extent(2));
  const bool is_last = sharing.parts == 1;
  T* results = is_last ? y : context.workspace<T>(sharing.entries);
  const auto blocks = static_cast<unsigned>(divide_up(sharing.entries, block_threads / sharing.lanes));
  launch(context, reduce_kernel<S, Op>, {blocks}, x, sharing, is_last ? scale : T{1}, results);
  if (!is_last) reduce<T, Op>(context, {results, {x.extent(0), sharing.parts, x.extent(2)}}, scale, y);
}

}  // namespace

template <class S>
void Reduce<S>::cuda(CudaContext& context, In<S, 3> x, Out<T, 2> y, Reduction reduction, T scale) {
  if (y.size() > 0) visit_reduction<T>(reduction, [&]<class Op>(Op) { reduce<S, Op>(context, x, scale, y.data); });
}

YOKE_INSTANTIATE_WITH_BF16(Reduce);

}  // namespace yoke::detail
