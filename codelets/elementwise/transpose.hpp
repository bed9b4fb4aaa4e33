#pragma once

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// y[n,j,i] = x[n,i,j]. This turns channels-last images into PyTorch's order and back, and so is flatten's two passes.
template <class T>
struct Transpose {
  static constexpr auto name = "transpose";
  static void cpu(CpuContext&, In<T, 3> x, Out<T, 3> y);
  static void cuda(CudaContext&, In<T, 3> x, Out<T, 3> y);
};

}  // namespace yoke::detail
