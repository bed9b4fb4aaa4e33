#pragma once

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// Each row of y is that row of a, b, c and d, side by side. All but `a` are optional, from the right, and all hold the
/// type that `y` holds.
struct Concatenate {
  static constexpr auto name = "concatenate";
  static void cpu(CpuContext&, In<void, 2> a, In<void, 2> b, In<void, 2> c, In<void, 2> d, Out<void, 2> y);
  static void cuda(CudaContext&, In<void, 2> a, In<void, 2> b, In<void, 2> c, In<void, 2> d, Out<void, 2> y);
};

}  // namespace yoke::detail
