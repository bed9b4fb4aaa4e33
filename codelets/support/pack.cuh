#pragma once

#include <algorithm>
#include <cstdint>

#include "yoke/codelets/support/launch.cuh"
#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// Neighbouring elements that a thread loads or stores in one instruction.
template <class S, int Lanes>
struct alignas(sizeof(S) * Lanes) Pack {
  S at[Lanes];
};

/// As many elements as fill 16 bytes while they are computed on.
template <class S>
inline constexpr int pack_lanes = 16 / sizeof(Computed<S>);

template <int Lanes, class S>
__device__ Pack<S, Lanes> load_pack(const S* from) {
  return *reinterpret_cast<const Pack<S, Lanes>*>(from);
}

template <int Lanes, class S>
__device__ void store_pack(S* to, const Pack<S, Lanes>& pack) {
  *reinterpret_cast<Pack<S, Lanes>*>(to) = pack;
}

/// As many as fill 16 bytes where they are stored.
template <class S>
inline constexpr int stored_lanes = 16 / sizeof(S);

/// Calls `run<Lanes>()` with the full pack if `fits`, and else with single elements.
template <class S, class Run>
void with_lanes(bool fits, const Run& run) {
  fits ? run.template operator()<stored_lanes<S>>() : run.template operator()<1>();
}

/// Whether every row of `width` elements in these arrays is made of whole, aligned packs.
template <int Lanes, class... S>
bool fits_packs(Index width, const S*... arrays) {
  return width % Lanes == 0 && (... && (reinterpret_cast<std::uintptr_t>(arrays) % (sizeof(S) * Lanes) == 0));
}

template <int Lanes, class To, class Function, class... From>
__global__ void map_elements_kernel(Index count, Function function, To* to, const From*... from) {
  await_earlier_kernels();
  const Index stride = Index{gridDim.x} * blockDim.x * Lanes;
  for (Index i = (Index{blockIdx.x} * blockDim.x + threadIdx.x) * Lanes; i < count; i += stride) {
    Pack<To, Lanes> results;
    const auto compute = [&](const Pack<From, Lanes>&... packs) {
#pragma unroll
      for (int lane = 0; lane < Lanes; ++lane) store(results.at[lane], function(Computed<From>(packs.at[lane])...));
    };
    compute(load_pack<Lanes>(from + i)...);
    store_pack(to + i, results);
  }
}

/// to[i] = function(from[i]...) for each i in [0, count).
template <class To, class Function, class... From>
void map_elements(CudaContext& context, Index count, const Function& function, To* to, const From*... from) {
  constexpr int lanes = 16 / std::max({sizeof(To), sizeof(From)...});
  const bool is_packed = fits_packs<lanes>(count, to, from...);
  launch(context,
         is_packed ? map_elements_kernel<lanes, To, Function, From...> : map_elements_kernel<1, To, Function, From...>,
         {blocks_for(context, is_packed ? count / lanes : count)}, count, function, to, from...);
}

}  // namespace yoke::detail
