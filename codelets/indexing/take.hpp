#pragma once

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

// `positions` is [o, j, i], and an extent of 1 on its first or last axis is broadcast. A position that is out of range
// makes NaN of what it would have touched, since a body on a GPU cannot throw.
namespace yoke::detail {

/// y[o,j,i] = x[o, positions[o,j,i], i]
template <class T>
struct TakeAlongAxis {
  static constexpr auto name = "gather";
  static void cpu(CpuContext&, In<T, 3> x, In<std::int32_t, 3> positions, Out<T, 3> y);
  static void cuda(CudaContext&, In<T, 3> x, In<std::int32_t, 3> positions, Out<T, 3> y);
};

/// y[o,k,i] = the sum of x[o,j,i] over the j with positions[o,j,i] = k, in a fixed order. A position out of range
/// makes NaN of y[o,0,i].
template <class T>
struct ScatterAdd {
  static constexpr auto name = "scatter_add";
  static void cpu(CpuContext&, In<T, 3> x, In<std::int32_t, 3> positions, Out<T, 3> y);
  static void cuda(CudaContext&, In<T, 3> x, In<std::int32_t, 3> positions, Out<T, 3> y);
};

}  // namespace yoke::detail
