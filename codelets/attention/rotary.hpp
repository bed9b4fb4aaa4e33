#pragma once

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// Turns each pair of features by an angle that depends on the step. x is [sequences, steps, heads, features], and
/// `turns` is [steps, 2, pairs], with the cosines and then the sines. A pair is two neighbours if `interleaved`, and
/// otherwise a feature from each half. The backward pass is the same call with the `direction` -1.
template <class S>
struct Rotate {
  using T = Computed<S>;
  static constexpr auto name = "rotary";
  static void cpu(CpuContext&, In<S, 4> x, In<T, 3> turns, Out<S, 4> y, bool interleaved, T direction);
  static void cuda(CudaContext&, In<S, 4> x, In<T, 3> turns, Out<S, 4> y, bool interleaved, T direction);

  YOKE_HOST_DEVICE static void turn(T a, T b, T cosine, T sine, S& first, S& second) {
    store(first, a * cosine - b * sine);
    store(second, b * cosine + a * sine);
  }
};

}  // namespace yoke::detail
