#pragma once

#include <cmath>
#include <numbers>
#include <type_traits>

#include "yoke/codelets/support/arithmetic.hpp"

// The functions in which a recurrence spends most of its time. On a GPU they have no branches, unlike the library's
// division and exp, so that a thread can overlap several of them.
namespace yoke::detail {

#ifdef __CUDACC__
/// 1 / n! from n = 12 down to 2. As operands from constant memory they take no instructions and no registers.
static __constant__ double exp_series[] = {1. / 479001600, 1. / 39916800, 1. / 3628800, 1. / 362880,
                                           1. / 40320,     1. / 5040,     1. / 720,     1. / 120,
                                           1. / 24,        1. / 6,        1. / 2};

/// exp(x) = 2^k exp(r), for |x| <= 700 or NaN.
__device__ inline double bounded_exp(double x) {
  constexpr double to_integer = 0x1.8p52, rest_of_ln2 = 0x1.abc9e3b39803fp-56;
  const double shifted = std::fma(x, std::numbers::log2e, to_integer), k = shifted - to_integer;
  const double r = std::fma(k, -rest_of_ln2, std::fma(k, -std::numbers::ln2, x));
  double sum = exp_series[0];
#pragma unroll
  for (int n = 1; n < 11; ++n) sum = std::fma(sum, r, exp_series[n]);
  return std::fma(std::fma(sum, r, 1.0), r, 1.0) * __hiloint2double((__double2loint(shifted) + 1023) << 20, 0);
}

/// For a normal number whose reciprocal is normal too: the hardware's 20 bits, tripled by one correction.
__device__ inline double reciprocal(double x) {
  double estimate = 0;
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(estimate) : "d"(x));
  const double error = std::fma(-x, estimate, 1.0);
  return std::fma(estimate, std::fma(error, error, error), estimate);
}
#endif

/// `sigmoid`, to within a few roundings.
template <class T>
YOKE_HOST_DEVICE T gate_value(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, double>) {
    return reciprocal(1 + bounded_exp(std::abs(x) > 700 ? std::copysign(700.0, -x) : -x));
  } else {
    return __fdividef(1, 1 + std::exp(-x));
  }
#else
  return sigmoid(x);
#endif
}

/// tanh. In f64 it costs one exp and has no branch; its absolute error is that of rounding a number near 1.
template <class T>
YOKE_HOST_DEVICE T squash(T x) {
  if constexpr (std::is_same_v<T, double>) {
    return 2 * gate_value(2 * x) - 1;
  } else {
    return std::tanh(x);
  }
}

}  // namespace yoke::detail
