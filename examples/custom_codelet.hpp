#pragma once

#include <yoke/yoke.hpp>

/// y = a * x + y. The parameters say all that StarPU needs to know: x is read, y is updated, and a is a plain value.
struct Axpy {
  static constexpr auto name = "axpy";
  static void cpu(yoke::CpuContext&, float a, yoke::In<float> x, yoke::InOut<float> y);
  static void cuda(yoke::CudaContext&, float a, yoke::In<float> x, yoke::InOut<float> y);  // in custom_codelet.cu
};
