#pragma once

#include <thread>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/runtime.hpp"

// Codelets as a user would write them, with only CPU bodies.
namespace yoke::test {

struct AddScaled {
  static constexpr auto name = "add_scaled";
  static void cpu(CpuContext& context, In<double> x, double factor, InOut<double> y) {
    double* scaled = context.workspace<double>(x.size());
    for (Index i = 0; i < x.size(); ++i) scaled[i] = factor * x[i];
    for (Index i = 0; i < x.size(); ++i) y[i] += scaled[i];
  }
};

struct RowSums {
  static constexpr auto name = "row_sums";
  static void cpu(CpuContext&, In<double, 2> x, Out<double> y) {
    for (Index row = 0; row < x.extent(0); ++row) {
      y[row] = 0;
      for (Index column = 0; column < x.extent(1); ++column) y[row] += x(row, column);
    }
  }
};

struct Fail {
  static constexpr auto name = "fail";
  static void cpu(CpuContext&, InOut<double>) { throw Error("the body gave up"); }
};

struct SlowCount {
  static constexpr auto name = "slow_count";
  static void cpu(CpuContext&, InOut<double> count, int milliseconds) {
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    ++count[0];
  }
};

}  // namespace yoke::test
