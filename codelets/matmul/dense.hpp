#pragma once

#include "yoke/codelets/elementwise/activation.hpp"

namespace yoke::detail {

/// y[n,o] = activation(b[o] + sum over i of x[n,i] * w[o,i]). `b` is optional.
template <class T>
struct DenseForward {
  static constexpr auto name = "dense_forward";
  static void cpu(CpuContext&, In<T, 2> x, In<T, 2> w, In<T> b, Out<T, 2> y, FusedActivation, Precision);
  static void cuda(CudaContext&, In<T, 2> x, In<T, 2> w, In<T> b, Out<T, 2> y, FusedActivation, Precision);
};

/// With dz = dy times the activation's derivative: dx = dz w, dw = dz' x, db = sum over n of dz. Each of them is
/// optional, but `db` needs `dw`, and either `dx` or `dw` must be given. `y` is given only with an activation.
template <class T>
struct DenseBackward {
  static constexpr auto name = "dense_backward";
  static void cpu(CpuContext&, In<T, 2> x, In<T, 2> w, In<T> y, In<T, 2> dy, Out<T, 2> dx, Out<T, 2> dw, Out<T> db,
                  FusedActivation, Precision);
  static void cuda(CudaContext&, In<T, 2> x, In<T, 2> w, In<T> y, In<T, 2> dy, Out<T, 2> dx, Out<T, 2> dw, Out<T> db,
                   FusedActivation, Precision);
};

}  // namespace yoke::detail
