#pragma once

// What each operation of an expression means, for operands a, b and c of type T. A CPU's loops are compiled from these
// formulas, and a GPU's kernels from their text.
// clang-format off
#define YOKE_FOR_EACH_FORMULA(FORMULA)      \
  FORMULA(negative, -a)                     \
  FORMULA(abs, fabs(a))                     \
  FORMULA(sign, a > 0 ? 1 : a < 0 ? -1 : 0) \
  FORMULA(floor, floor(a))                  \
  FORMULA(exp, exp(a))                      \
  FORMULA(log, log(a))                      \
  FORMULA(log1p, log1p(a))                  \
  FORMULA(sqrt, sqrt(a))                    \
  FORMULA(rsqrt, 1 / sqrt(a))               \
  FORMULA(sin, sin(a))                      \
  FORMULA(cos, cos(a))                      \
  FORMULA(erf, erf(a))                      \
  FORMULA(tanh, tanh(a))                    \
  FORMULA(sigmoid, 1 / (1 + exp(-a)))       \
  FORMULA(relu, a < 0 ? 0 : a)              \
  FORMULA(add, a + b)                       \
  FORMULA(subtract, a - b)                  \
  FORMULA(multiply, a * b)                  \
  FORMULA(divide, a / b)                    \
  FORMULA(pow, pow(a, b))                   \
  FORMULA(maximum, a > b || a != a ? a : b) \
  FORMULA(minimum, a < b || a != a ? a : b) \
  FORMULA(less, a < b ? 1 : 0)              \
  FORMULA(less_equal, a <= b ? 1 : 0)       \
  FORMULA(equal, a == b ? 1 : 0)            \
  FORMULA(where, a != 0 ? b : c)            \
  FORMULA(hardtanh, a < b ? b : a > c ? c : a)

// A result `a` as an integer of type S, whose range is [least, most]. It is rounded towards zero, and NaN gives zero.
#define YOKE_INTEGER_FORMULA(FORMULA) FORMULA(a >= T(most) ? most : a <= T(least) ? least : a == a ? S(a) : S(0))
// clang-format on
