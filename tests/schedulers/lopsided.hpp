#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke::test {

/// y = x, which takes some milliseconds longer on the StarPU worker with the given id.
struct LopsidedCopy {
  static constexpr auto name = "lopsided_copy";
  static constexpr int delay_ms = 30;  // far above what a task costs, even on a busy machine
  static void cpu(CpuContext&, In<double> x, Out<double> y, int slow_worker);
  static void cuda(CudaContext&, In<double> x, Out<double> y, int slow_worker);
};

struct Lopsided {
  int slow_worker;

  static constexpr auto type = "lopsided";
  Shape set_up(Setup& setup) const { return setup.input(); }
  Recorded record(Pass& pass, const Tensor& x) const {
    const auto copy = [slow = slow_worker](Pass& current, const Tensor& from) {
      Tensor to = current.like(from);
      current.call<LopsidedCopy>(from, to, slow);
      return to;
    };
    return {copy(pass, x), copy};
  }
};

}  // namespace yoke::test
