#pragma once

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

enum class Kernel { yoke, usual, thread_per_series };

/// Times a kernel's forward pass. `x` is [samples, steps, 3 * units] and `y` [samples, steps, units], except for the
/// usual kernel, which has time contiguous: [3 * units, samples, steps] and [units, samples, steps].
struct TimeKernel {
  static constexpr auto name = "time_gated_scan";
  static void cpu(yoke::CpuContext&, Kernel, yoke::In<double, 3> x, yoke::Out<double, 3> y, yoke::Out<double> time);
  static void cuda(yoke::CudaContext&, Kernel, yoke::In<double, 3> x, yoke::Out<double, 3> y, yoke::Out<double> time);
};
