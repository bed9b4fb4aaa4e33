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

/// Passes over NaN.
template <class Lanes, class T>
YOKE_HOST_DEVICE T largest_along(Index width, const T* values) {
  T most = -INFINITY;
  for (Index i = Lanes::lane(); i < width; i += Lanes::count) most = values[i] > most ? values[i] : most;
  return Lanes::max(most);
}

}  // namespace yoke::detail
