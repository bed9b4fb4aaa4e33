// Times gated_scan's forward pass in f64 on a GPU against two kernels that are serial in time.

#include "gated_scan.hpp"

#include <cmath>
#include <random>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/runtime.hpp"

using namespace yoke;

void TimeKernel::cpu(CpuContext&, Kernel, In<double, 3>, Out<double, 3>, Out<double>) {
  throw Error("the kernels are timed on a GPU");
}

namespace {

using Values = std::vector<double>;

Values serial_definition(const Values& x, Index steps, Index units) {
  Values y(x.size() / 3);
  for (Index series = 0; series < std::ssize(y) / steps; ++series) {
    double f = 0, o = 0, c = 0;
    for (Index t = 0; t < steps; ++t) {
      const Index row = series / units * steps + t, unit = series % units;
      const double* step = &x[row * 3 * units + unit];
      f += step[units];
      o += step[2 * units];
      c = std::tanh(step[0]) + c / (1 + std::exp(-f));
      y[row * units + unit] = std::tanh(c) / (1 + std::exp(-o));
    }
  }
  return y;
}

/// From [samples, steps, columns] to [columns, samples, steps].
Values time_contiguous(const Values& from, Index columns) {
  Values to(from.size());
  const Index rows = std::ssize(from) / columns;
  for (Index i = 0; i < std::ssize(from); ++i) to[i % columns * rows + i / columns] = from[i];
  return to;
}

double largest_error(const Values& actual, const Values& expected) {
  double largest = 0;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const double error = std::abs(actual[i] - expected[i]);
    if (error > largest || std::isnan(error)) largest = error;
  }
  return largest;
}

/// False if a kernel strays from the definition by more than `tolerance`.
bool compare(const Runtime& runtime, Index samples, Index steps, Index units, double tolerance) {
  Values x(samples * steps * 3 * units);
  std::mt19937_64 engine(1);
  std::ranges::generate(x, [&] { return std::uniform_real_distribution(-1.0, 1.0)(engine); });
  const Values y = serial_definition(x, steps, units);

  struct Entry {
    const char* name;
    Kernel kernel;
    Tensor x, y;
    Values expected, times;
  };
  const Tensor public_x(runtime, Array({samples, steps, 3 * units}, x)), time(runtime, DType::f64, {1});
  const auto output = [&](const Shape& shape) { return Tensor(runtime, DType::f64, shape); };
  Entry entries[] = {{"Yoke's scan", Kernel::yoke, public_x, output({samples, steps, units}), y},
                     {"the usual kernel", Kernel::usual,
                      Tensor(runtime, Array({3 * units, samples, steps}, time_contiguous(x, 3 * units))),
                      output({units, samples, steps}), time_contiguous(y, units)},
                     {"a thread per series", Kernel::thread_per_series, public_x, output({samples, steps, units}), y}};

  constexpr int timings = 5;
  for (int round = 0; round <= timings; ++round) {
    for (Entry& entry : entries) {
      runtime.submit<TimeKernel>(entry.kernel, entry.x, entry.y, time);
      const double microseconds = time.values<double>()[0];
      if (round > 0) entry.times.push_back(microseconds);  // the first round sizes the workspace
    }
  }

  fmt::print("{} samples x {} steps x {} units, f64, forward\n", samples, steps, units);
  bool agree = true;
  for (Entry& entry : entries) {
    std::ranges::sort(entry.times);
    const double median = entry.times[timings / 2], error = largest_error(entry.y.values<double>(), entry.expected);
    fmt::print("  {:<20} {:>10.1f} us {:>8.2f}x Yoke's time   largest error {:.1e}\n", entry.name, median,
               median / entries[0].times[timings / 2], error);
    agree &= error <= tolerance;
  }
  return agree;
}

}  // namespace

int main() {
  return exit_status_of([] {
    const Runtime machine;
    if (!machine.has(Device::cuda)) return fmt::print("There is no GPU, so there is nothing to time.\n");
    const Runtime runtime(Devices::cuda);
    const bool many = compare(runtime, 192, 200, 30, 1e-12);
    // The running sums' own rounding grows with their length.
    const bool long_ones = compare(runtime, 2, 200'000, 4, 1e-9);
    if (!many || !long_ones) throw Error("a kernel disagrees with the serial definition");
  });
}
