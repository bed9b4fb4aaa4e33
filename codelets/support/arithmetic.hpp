#pragma once

#include <cmath>

#include "yoke/runtime/view.hpp"

namespace yoke::detail {

YOKE_HOST_DEVICE constexpr Index divide_up(Index count, Index divisor) { return (count + divisor - 1) / divisor; }
YOKE_HOST_DEVICE constexpr Index round_up(Index count, Index multiple) { return divide_up(count, multiple) * multiple; }

template <class T>
YOKE_HOST_DEVICE T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

/// Whether `candidate` replaces the maximum so far. As in PyTorch, the first of equals stays and a NaN wins.
template <class T>
YOKE_HOST_DEVICE auto beats(const T& candidate, const T& best) {
  return (candidate > best) | (candidate != candidate);  // NOLINT(misc-redundant-expression)
}

/// How a row is shared out, so that one function can serve a CPU core and, with `Warp`, 32 threads of a GPU.
struct Serial {
  static constexpr int count = 1;
  YOKE_HOST_DEVICE static int lane() { return 0; }
  template <class T>
  YOKE_HOST_DEVICE static T sum(T value) {
    return value;
  }
  template <class T>
  YOKE_HOST_DEVICE static T max(T value) {
    return value;
  }
};

}  // namespace yoke::detail
