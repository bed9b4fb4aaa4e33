#include "yoke/codelets/recurrent/gated_scan.hpp"

#include "support/runtimes.hpp"
#include "support/vector_widths.hpp"

namespace yoke::test {
namespace {

using namespace detail;

struct Case {
  Index samples, steps, units;
  std::vector<std::int32_t> lengths;
};

/// The serial definition and its gradient, in f64. The padding of x and dy holds NaN.
struct Reference {
  Reference(const Case& c, bool every_step)
      : x(random_values(c.samples * c.steps * 3 * c.units, 1)),
        dy(random_values(c.samples * (every_step ? c.steps : 1) * c.units, 2)),
        y(dy.size()),
        dx(x.size()) {
    const Index u = c.units;
    for (Index series = 0; series < c.samples * u; ++series) {
      const Index n = series / u, length = c.lengths.empty() ? c.steps : c.lengths[n];
      const auto in = [&](Index t) { return (n * c.steps + t) * 3 * u + series % u; };
      const auto out = [&](Index t) { return every_step ? (n * c.steps + t) * u + series % u : series; };
      Values forget(length), output(length), cell(length + 1);
      double f = 0, o = 0;
      for (Index t = 0; t < length; ++t) {
        // Sums that stay near zero keep the gates unsaturated, so that every step of a long series tests them.
        if (c.steps > 200) x[in(t) + u] -= std::trunc(f), x[in(t) + 2 * u] -= std::trunc(o);
        forget[t] = sigmoid(f += x[in(t) + u]);
        output[t] = sigmoid(o += x[in(t) + 2 * u]);
        cell[t + 1] = std::tanh(x[in(t)]) + forget[t] * cell[t];
        y[out(t)] = std::tanh(cell[t + 1]) * output[t];
      }
      double dc = 0, df = 0, d_o = 0;
      for (Index t = length - 1; t >= 0; --t) {
        const double upstream = every_step || t == length - 1 ? dy[out(t)] : 0;
        dc += upstream * output[t] / std::pow(std::cosh(cell[t + 1]), 2);
        dx[in(t)] = dc / std::pow(std::cosh(x[in(t)]), 2);
        dx[in(t) + u] = df += dc * cell[t] * forget[t] * (1 - forget[t]);
        dx[in(t) + 2 * u] = d_o += upstream * std::tanh(cell[t + 1]) * output[t] * (1 - output[t]);
        dc *= forget[t];
      }
      for (Index t = length; t < c.steps; ++t) {
        x[in(t)] = x[in(t) + u] = x[in(t) + 2 * u] = NAN;
        if (every_step) dy[out(t)] = NAN;
      }
    }
  }

  Values x, dy, y, dx;
};

void check(const Runtime& runtime, const Case& c) {
  for (const bool every_step : {true, false}) {
    SCOPED_TRACE(std::to_string(c.steps) + " steps, " + (every_step ? "every one" : "the last"));
    const Reference expected(c, every_step);
    const Shape x_shape{c.samples, c.steps, 3 * c.units}, y_shape{std::ssize(expected.y)};
    const Tensor lengths = c.lengths.empty() ? Tensor() : Tensor(runtime, Array({c.samples}, c.lengths));
    for_each_type_and_width(runtime.devices(), [&]<class T>(T) {
      constexpr DType dtype = dtype_of<T>;
      const Tensor x = tensor_of(runtime, dtype, x_shape, expected.x);
      const Tensor y = nan_tensor(runtime, dtype, y_shape), dx = nan_tensor(runtime, dtype, x_shape);
      runtime.submit<GatedScanForward<T>>(x, lengths, y, every_step);
      runtime.submit<GatedScanBackward<T>>(x, lengths, tensor_of(runtime, dtype, y_shape, expected.dy), dx, every_step);
      // Rounding errors add up along a series like a random walk.
      const double growth = std::sqrt(static_cast<double>(c.steps));
      EXPECT_TRUE(near(y, expected.y, rounding<T> * (dtype == DType::f64 && c.steps <= 200 ? 1 : growth)));
      EXPECT_TRUE(near(dx, expected.dx, rounding<T> * growth));
    });
  }
}

YOKE_TEST_ON_EACH_DEVICE(GatedScanCodelets);

TEST_P(GatedScanCodelets, FollowTheSerialDefinition) {
  for (const Case& c : {Case{3, 1, 5}, {9, 7, 33}, {2, 28, 64}, {1, 65, 1}, {3, 200, 30}}) check(runtime(), c);
}

TEST_P(GatedScanCodelets, NeverReadThePadding) {
  check(runtime(), {4, 7, 3, {1, 7, 4, 6}});
  check(runtime(), {6, 200, 7, {200, 1, 8, 9, 199, 64}});
  check(runtime(), {5, 600, 3, {600, 256, 257, 3, 513}});
}

TEST_P(GatedScanCodelets, CarryLongSeriesAcrossBlocks) {
  for (const Case& c : {Case{2, 256, 3}, {3, 257, 11}, {2, 1500, 5}, {1, 66'000, 1}}) check(runtime(), c);
}

}  // namespace
}  // namespace yoke::test
