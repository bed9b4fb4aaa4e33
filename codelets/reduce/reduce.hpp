#pragma once

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// A NaN wins a maximum or a minimum.
enum class Reduction { sum, max, min };

/// y[o,i] = scale * the reduction over k of x[o,k,i]
template <class S>
struct Reduce {
  using T = Computed<S>;
  static constexpr auto name = "reduce";
  static void cpu(CpuContext&, In<S, 3> x, Out<T, 2> y, Reduction reduction, T scale);
  static void cuda(CudaContext&, In<S, 3> x, Out<T, 2> y, Reduction reduction, T scale);
};

}  // namespace yoke::detail
