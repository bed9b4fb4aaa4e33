#pragma once

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// y = ((a + b) + c) + d, in that order on every device. All but `a` are optional, from the right.
template <class T>
struct Sum {
  static constexpr auto name = "sum";
  static void cpu(CpuContext&, In<T> a, In<T> b, In<T> c, In<T> d, Out<T> y);
  static void cuda(CudaContext&, In<T> a, In<T> b, In<T> c, In<T> d, Out<T> y);
};

}  // namespace yoke::detail
