#pragma once

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// Turns each pair of features by an angle that depends on the step. x is [sequences, steps, features], and `turns` is
/// [steps, pairs, 2], with a cosine and a sine. A pair is two neighbours if `interleaved`, and otherwise a feature from
/// each half. The backward pass is the same call with the `direction` -1.
template <class T>
struct Rotate {
  static constexpr auto name = "rotary";
  static void cpu(CpuContext&, In<T, 3> x, In<T, 3> turns, Out<T, 3> y, bool interleaved, T direction);
  static void cuda(CudaContext&, In<T, 3> x, In<T, 3> turns, Out<T, 3> y, bool interleaved, T direction);

  YOKE_HOST_DEVICE static void pair(In<T, 3> x, In<T, 3> turns, Out<T, 3> y, bool interleaved, T direction, Index row,
                                    Index i) {
    const Index first = row * x.extent(2) + (interleaved ? 2 * i : i);
    const Index second = first + (interleaved ? 1 : turns.extent(1)), step = row % x.extent(1);
    const T cosine = turns(step, i, 0), sine = direction * turns(step, i, 1), a = x[first], b = x[second];
    y[first] = a * cosine - b * sine;
    y[second] = b * cosine + a * sine;
  }
};

}  // namespace yoke::detail
