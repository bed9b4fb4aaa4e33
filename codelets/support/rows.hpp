#pragma once

#include "yoke/codelets/support/arithmetic.hpp"

// Loops along one row, as vector code for `Serial` and shared among 32 threads for `Warp`.
namespace yoke::detail {

template <class Lanes, class Body>
YOKE_HOST_DEVICE void for_each_along(Index width, const Body& body) {
#ifndef __CUDACC__
#pragma omp simd
#endif
  for (Index i = Lanes::lane(); i < width; i += Lanes::count) body(i);
}

template <class Lanes, class Term>
YOKE_HOST_DEVICE auto sum_along(Index width, const Term& term) {
  decltype(term(0)) sum = 0;
#ifndef __CUDACC__
#pragma omp simd reduction(+ : sum)
#endif
  for (Index i = Lanes::lane(); i < width; i += Lanes::count) sum += term(i);
  return Lanes::sum(sum);
}

/// exp(x) for x <= 0, with zero in place of results so small that a core's vector code would leave them to a slow path.
template <class T>
YOKE_HOST_DEVICE T exp_of_negative(T x) {
  const bool vanishes = x < (sizeof(T) == 4 ? -80 : -700);
  const T value = std::exp(vanishes ? T{0} : x);
  return vanishes ? 0 : value;
}

/// Passes over NaN.
template <class Lanes, class S, class T = Computed<S>>
YOKE_HOST_DEVICE T largest_along(Index width, const S* values) {
  T most = -INFINITY;
#ifndef __CUDACC__
#pragma omp simd reduction(max : most)
#endif
  for (Index i = Lanes::lane(); i < width; i += Lanes::count) most = values[i] > most ? T(values[i]) : most;
  return Lanes::max(most);
}

}  // namespace yoke::detail
