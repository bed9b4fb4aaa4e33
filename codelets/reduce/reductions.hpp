#pragma once

#include <cmath>

#include "yoke/codelets/reduce/reduce.hpp"

namespace yoke::detail {

/// Combines two values. Combining with `neutral` changes nothing.
template <class T, Reduction Kind>
struct Combine {
  static constexpr T neutral = Kind == Reduction::sum ? 0 : Kind == Reduction::max ? -INFINITY : INFINITY;

  YOKE_HOST_DEVICE T operator()(T a, T b) const {
    if constexpr (Kind == Reduction::sum) return a + b;
    return (Kind == Reduction::max ? b > a : b < a) || b != b ? b : a;  // NOLINT(misc-redundant-expression)
  }
};

template <class T, class Visit>
void visit_reduction(Reduction reduction, const Visit& visit) {
  if (reduction == Reduction::sum) visit(Combine<T, Reduction::sum>{});
  if (reduction == Reduction::max) visit(Combine<T, Reduction::max>{});
  if (reduction == Reduction::min) visit(Combine<T, Reduction::min>{});
}

/// The most terms that are added one after another. A longer axis is reduced in parts, and then those are, which keeps
/// the rounding error small.
inline constexpr Index longest_chain = 128;

}  // namespace yoke::detail
