#pragma once

#include "yoke/codelets/recurrent/gate_functions.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// x is [samples, steps, 3 * units] and holds a, f and o. With F and O the running sums of f and o,
/// c[t] = tanh(a[t]) + sigmoid(F[t]) * c[t-1] and y[t] = tanh(c[t]) * sigmoid(O[t]).
/// y is [samples, steps, units], zero in the padding, if `every_step`; otherwise it is the last valid step's
/// [samples, units]. `lengths` is optional.
template <class T>
struct GatedScanForward {
  static constexpr auto name = "gated_scan_forward";
  static void cpu(CpuContext&, In<T, 3> x, In<std::int32_t> lengths, Out<T> y, bool every_step);
  static void cuda(CudaContext&, In<T, 3> x, In<std::int32_t> lengths, Out<T> y, bool every_step);
};

/// Recomputes the gates, so that the forward pass need not write them.
template <class T>
struct GatedScanBackward {
  static constexpr auto name = "gated_scan_backward";
  static void cpu(CpuContext&, In<T, 3> x, In<std::int32_t> lengths, In<T> dy, Out<T, 3> dx, bool every_step);
  static void cuda(CudaContext&, In<T, 3> x, In<std::int32_t> lengths, In<T> dy, Out<T, 3> dx, bool every_step);
};

}  // namespace yoke::detail
