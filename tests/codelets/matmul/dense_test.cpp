#include "yoke/codelets/matmul/dense.hpp"

#include "support/runtimes.hpp"
#include "support/vector_widths.hpp"

namespace yoke::test {
namespace {

using detail::FusedActivation;

YOKE_TEST_ON_EACH_DEVICE(DenseCodelets);

TEST_P(DenseCodelets, MatchTheDefinition) {
  // Between them these reach the thin, the small and the library's products, with every kind of edge.
  for (const auto& [samples, inputs, units] : std::vector<std::array<Index, 3>>{{1, 1, 1},
                                                                                {1, 37, 1},
                                                                                {5, 1, 3},
                                                                                {10, 677, 10},
                                                                                {7, 19, 131},
                                                                                {601, 23, 6},
                                                                                {33, 47, 21},
                                                                                {131, 157, 139},
                                                                                {1, 9001, 2},
                                                                                {261, 1051, 9},
                                                                                {35, 4099, 16}}) {
    SCOPED_TRACE(to_string(Shape{samples, inputs, units}));
    const Values x = random_values(samples * inputs, 1), w = random_values(units * inputs, 2),
                 b = random_values(units, 3);
    const Values dy = random_values(samples * units, 4);
    Values y(dy.size()), dx(x.size()), dw(w.size()), db(b.size());
    for (Index out = 0; out < samples * units; ++out) {
      const Index n = out / units, unit = out % units;
      y[out] = b[unit];
      db[unit] += dy[out];
      for (Index i = 0; i < inputs; ++i) {
        y[out] += x[n * inputs + i] * w[unit * inputs + i];
        dx[n * inputs + i] += dy[out] * w[unit * inputs + i];
        dw[unit * inputs + i] += dy[out] * x[n * inputs + i];
      }
    }

    const Shape x_shape{samples, inputs}, w_shape{units, inputs}, y_shape{samples, units}, b_shape{units};
    for_each_type_and_width(GetParam(), [&]<class T>(T) {
      const Runtime on = runtime();
      const auto in = [&](const Shape& shape, const Values& values) {
        return tensor_of(on, dtype_of<T>, shape, values);
      };
      const auto out = [&](const Shape& shape) { return nan_tensor(on, dtype_of<T>, shape); };
      const Tensor got_y = out(y_shape), got_dx = out(x_shape), got_dw = out(w_shape), got_db = out(b_shape);
      on.submit<detail::DenseForward<T>>(in(x_shape, x), in(w_shape, w), in(b_shape, b), got_y, FusedActivation::none,
                                         Precision::f32);
      on.submit<detail::DenseBackward<T>>(in(x_shape, x), in(w_shape, w), Tensor(), in(y_shape, dy), got_dx, got_dw,
                                          got_db, FusedActivation::none, Precision::f32);
      EXPECT_TRUE(near(got_y, y, rounding<T>));
      EXPECT_TRUE(near(got_dx, dx, rounding<T>));
      EXPECT_TRUE(near(got_dw, dw, rounding<T>));
      EXPECT_TRUE(near(got_db, db, rounding<T>));

      const Tensor none, dx_alone = out(x_shape);
      on.submit<detail::DenseBackward<T>>(in(x_shape, x), in(w_shape, w), none, in(y_shape, dy), dx_alone, none, none,
                                          FusedActivation::none, Precision::f32);
      EXPECT_TRUE(near(dx_alone, dx, rounding<T>));
    });
  }
}

TEST_P(DenseCodelets, UseTheTensorCoresOnlyWhenAsked) {
  const Runtime on = runtime();
  const Shape square{256, 256};
  const auto product = [&](Precision precision) {
    const Tensor y = nan_tensor(on, DType::f32, square);
    on.submit<detail::DenseForward<float>>(tensor_of(on, DType::f32, square, random_values(square.size(), 1)),
                                           tensor_of(on, DType::f32, square, random_values(square.size(), 2)), Tensor(),
                                           y, FusedActivation::none, precision);
    return y.values<double>();
  };
  const Values single = product(Precision::f32);
  for (const auto& [precision, tolerance] : {std::pair(Precision::tf32, 1e-2), {Precision::bf16, 8e-2}}) {
    EXPECT_TRUE(near(product(precision), single, tolerance));
    EXPECT_EQ(static_cast<bool>(near(product(precision), single, rounding<float>)), GetParam() == Devices::cpu);
  }
}

}  // namespace
}  // namespace yoke::test
