#pragma once

#include <yoke/yoke.hpp>

/// y[n,i] = x[n,i] where it is positive, and otherwise a[i] * x[n,i].
template <class T>
struct PreluForward {
  static constexpr auto name = "prelu_forward";
  static void cpu(yoke::CpuContext&, yoke::In<T, 2> x, yoke::In<T> a, yoke::Out<T, 2> y);
  static void cuda(yoke::CudaContext&, yoke::In<T, 2> x, yoke::In<T> a, yoke::Out<T, 2> y);
};

/// `da` is summed over the samples. `dx` is absent when no earlier layer needs it.
template <class T>
struct PreluBackward {
  static constexpr auto name = "prelu_backward";
  static void cpu(yoke::CpuContext&, yoke::In<T, 2> x, yoke::In<T> a, yoke::In<T, 2> dy, yoke::Out<T, 2> dx,
                  yoke::Out<T> da);
  static void cuda(yoke::CudaContext&, yoke::In<T, 2> x, yoke::In<T> a, yoke::In<T, 2> dy, yoke::Out<T, 2> dx,
                   yoke::Out<T> da);
};
