#pragma once

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// c[n] = a[n] b[n], where a factor's matrices may be stored transposed. A factor with one matrix serves every n.
template <class T>
struct BatchedProduct {
  static constexpr auto name = "batched_product";
  static void cpu(CpuContext&, In<T, 3> a, In<T, 3> b, Out<T, 3> c, bool transposes_a, bool transposes_b, Precision);
  static void cuda(CudaContext&, In<T, 3> a, In<T, 3> b, Out<T, 3> c, bool transposes_a, bool transposes_b, Precision);
};

}  // namespace yoke::detail
