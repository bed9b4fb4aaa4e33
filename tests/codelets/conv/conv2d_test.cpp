#include "yoke/codelets/conv/conv2d.hpp"

#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "support/vector_widths.hpp"

namespace yoke::test {
namespace {

using namespace detail;

struct Case {
  Index samples, rows, columns, channels, filters;
  Window window;
  int groups = 1;
};

/// The definition, in f64.
struct Reference {
  explicit Reference(const Case& c)
      : x_shape{c.samples, c.rows, c.columns, c.channels},
        w_shape{c.filters, c.window.y.size, c.window.x.size, c.channels / c.groups},
        y_shape{c.samples, c.window.y.outputs(c.rows), c.window.x.outputs(c.columns), c.filters},
        x(random_values(x_shape.size(), 1)),
        w(random_values(w_shape.size(), 2)),
        b(random_values(c.filters, 3)),
        y(y_shape.size()),
        shape(c) {
    for_each_term([&](Index out, Index in, Index weight) { y[out] += x[in] * w[weight]; });
    for (Index out = 0; out < std::ssize(y); ++out) y[out] += b[out % c.filters];
  }

  void backward(const Values& dy) {
    dx.assign(x.size(), 0), dw.assign(w.size(), 0), db.assign(b.size(), 0);
    for_each_term(
        [&](Index out, Index in, Index weight) { dx[in] += dy[out] * w[weight], dw[weight] += dy[out] * x[in]; });
    for (Index out = 0; out < std::ssize(y); ++out) db[out % shape.filters] += dy[out];
  }

  template <class Term>
  void for_each_term(const Term& term) const {
    const auto& [down, across] = shape.window;
    const Index depth = w_shape[3], out_rows = y_shape[1], out_columns = y_shape[2], outputs = y_shape.size();
    for (Index out = 0; out < outputs; ++out) {
      const Index k = out % shape.filters, pixel = out / shape.filters, n = pixel / out_columns / out_rows;
      for (Index tap = 0; tap < down.size * across.size; ++tap) {
        const Index row =
            pixel / out_columns % out_rows * down.stride - down.padding + tap / across.size * down.dilation;
        const Index column = pixel % out_columns * across.stride - across.padding + tap % across.size * across.dilation;
        if (row < 0 || row >= shape.rows || column < 0 || column >= shape.columns) continue;
        const Index in = ((n * shape.rows + row) * shape.columns + column) * shape.channels +
                         k / (shape.filters / shape.groups) * depth;
        for (Index c = 0; c < depth; ++c) term(out, in + c, (k * down.size * across.size + tap) * depth + c);
      }
    }
  }

  Shape x_shape, w_shape, y_shape;
  Values x, w, b, y, dx, dw, db;
  Case shape;
};

const std::vector<Case> narrow_cases{{3, 9, 11, 1, 4, {{3}, {3}}},
                                     {2, 7, 8, 3, 7, {{2, 1, 1}, {5, 1, 3}}},
                                     {1, 12, 9, 2, 1, {{3, 1, 2, 2}, {2, 1, 0, 3}}},
                                     {2, 5, 6, 4, 37, {{1}, {1}}},
                                     {3, 14, 13, 1, 32, {{5, 1, 2}, {5, 1, 2}}},
                                     {2, 11, 10, 3, 6, {{5, 1, 1}, {5}}},
                                     {2, 10, 12, 4, 64, {{3, 1, 1}, {3, 1, 1}}},
                                     {1, 7, 141, 3, 4, {{3}, {3}}},               // several tiles across
                                     {2, 75, 61, 1, 5, {{3, 1, 1}, {3, 1, 1}}}};  // several bands
const std::vector<Case> wide_cases{{3, 7, 9, 5, 3, {{3}, {2}}},
                                   {2, 9, 8, 16, 32, {{3, 1, 1}, {3, 1, 1}}},
                                   {2, 11, 10, 3, 6, {{3, 2, 1}, {4, 3, 2}}},
                                   {1, 9, 9, 6, 9, {{2, 1, 0, 3}, {3, 2, 2, 2}}, 3},
                                   {2, 6, 5, 8, 8, {{3, 1, 1}, {3, 1, 1}}, 8},
                                   {3, 9, 14, 12, 12, {{3, 2, 1}, {3, 2, 1}}, 12},
                                   {2, 8, 7, 132, 132, {{5, 2, 0}, {5, 2, 2}}, 132},
                                   {1, 6, 9, 4, 4, {{7, 1, 3}, {7, 1, 3}}, 4},
                                   {1, 10, 9, 4, 4, {{7, 2, 2}, {7, 2, 3}}, 4},
                                   {2, 3, 3, 7, 2, {{1, 2, 2}, {1, 1, 3}}},  // outputs that see only padding
                                   {9, 24, 24, 9, 2, {{3}, {3}}}};           // several unrolled parts

template <class T>
void check_convolution(const Runtime& runtime, const Reference& expected, const Values& dy_values, Precision precision,
                       double tolerance) {
  constexpr DType dtype = dtype_of<T>;
  const Conv2dSettings settings{expected.shape.window, expected.shape.groups, precision};
  const Shape b_shape{expected.shape.filters};
  const Tensor x = tensor_of(runtime, dtype, expected.x_shape, expected.x),
               w = tensor_of(runtime, dtype, expected.w_shape, expected.w);
  const Tensor y = nan_tensor(runtime, dtype, expected.y_shape), dx = nan_tensor(runtime, dtype, expected.x_shape);
  const Tensor dw = nan_tensor(runtime, dtype, expected.w_shape), db = nan_tensor(runtime, dtype, b_shape);
  runtime.submit<Conv2dForward<T>>(x, w, tensor_of(runtime, dtype, b_shape, expected.b), y, settings);
  runtime.submit<Conv2dBackward<T>>(x, w, tensor_of(runtime, dtype, expected.y_shape, dy_values), dx, dw, db, settings);
  EXPECT_TRUE(near(y, expected.y, tolerance));
  EXPECT_TRUE(near(dx, expected.dx, tolerance));
  EXPECT_TRUE(near(dw, expected.dw, 10 * tolerance));  // sums over every pixel
  EXPECT_TRUE(near(db, expected.db, 10 * tolerance));

  const Tensor none, dx_alone = nan_tensor(runtime, dtype, expected.x_shape);
  runtime.submit<Conv2dBackward<T>>(none, w, tensor_of(runtime, dtype, expected.y_shape, dy_values), dx_alone, none,
                                    none, settings);
  EXPECT_TRUE(near(dx_alone, expected.dx, tolerance));
}

YOKE_TEST_ON_EACH_DEVICE(Conv2dCodelets);

TEST_P(Conv2dCodelets, MatchTheDefinition) {
  for (const auto* cases : {&narrow_cases, &wide_cases}) {
    for (const Case& test : *cases) {
      Reference expected(test);
      SCOPED_TRACE(to_string(expected.x_shape) + " * " + to_string(expected.w_shape));
      const Values dy = random_values(expected.y_shape.size(), 4);
      expected.backward(dy);
      for_each_type_and_width(GetParam(), [&]<class T>(T) {
        check_convolution<T>(runtime(), expected, dy, sizeof(T) == 8 ? Precision::f64 : Precision::f32, rounding<T>);
      });
    }
  }
}

TEST_P(Conv2dCodelets, MatchTheDefinitionOnDeepThreeByThreeKernels) {
  // On a core these go through Winograd's transforms: odd and even sizes, each padding, and two batches of tiles.
  for (const Case& test : {Case{3, 13, 14, 64, 80, {{3, 1, 1}, {3, 1, 1}}}, Case{5, 12, 9, 80, 64, {{3}, {3, 1, 2}}}}) {
    Reference expected(test);
    const Values dy = random_values(expected.y_shape.size(), 4);
    expected.backward(dy);
    for_each_type_and_width(GetParam(), [&]<class T>(T) {
      check_convolution<T>(runtime(), expected, dy, sizeof(T) == 8 ? Precision::f64 : Precision::f32, rounding<T>);
    });
  }
}

TEST(Conv2dOnAGpu, FitsTheLargestTileBesideTheMostWeights) {
  YOKE_SKIP_WITHOUT_GPU();
  constexpr Index samples = 512;
  const Reference one(Case{1, 62, 62, 4, 110, {{3}, {3}}});
  Values x;
  for (Index n = 0; n < samples; ++n) x.insert(x.end(), one.x.begin(), one.x.end());
  const Runtime gpu = runtime(Devices::cuda);
  const Tensor y(gpu, DType::f32, one.y_shape.sample().batched(samples));
  gpu.submit<Conv2dForward<float>>(tensor_of(gpu, DType::f32, one.x_shape.sample().batched(samples), x),
                                   tensor_of(gpu, DType::f32, one.w_shape, one.w),
                                   tensor_of(gpu, DType::f32, {110}, one.b), y,
                                   Conv2dSettings{one.shape.window, 1, Precision::f32});
  for (const Index n : {Index{0}, samples - 1})
    EXPECT_TRUE(near(y.part(n * one.y_shape.size(), one.y_shape), one.y, rounding<float>));
}

TEST_P(Conv2dCodelets, StayWithinTheRoundingOfTheTensorCores) {
  Reference expected(wide_cases[1]);
  const Values dy = random_values(expected.y_shape.size(), 4);
  expected.backward(dy);
  check_convolution<float>(runtime(), expected, dy, Precision::tf32, 1e-2);  // 10 bits, over 144 or 288 terms
  check_convolution<float>(runtime(), expected, dy, Precision::bf16, 8e-2);  // 7 bits
}

TEST_P(Conv2dCodelets, FusedWithReluAndPoolMatchTheSeparateSteps) {
  std::vector<Case> cases = narrow_cases;
  cases.insert(cases.end(), wide_cases.begin(), wide_cases.begin() + 5);
  for (const Case& test : cases) {
    for (const bool flatten : {false, true}) {
      Reference expected(test);
      SCOPED_TRACE(to_string(expected.x_shape) + (flatten ? " flattened" : ""));
      const Index out_rows = expected.y_shape[1], out_columns = expected.y_shape[2], columns = out_columns / 2;
      const Index pixels = out_rows / 2 * columns;
      const Shape pooled_shape{test.samples * pixels * test.filters};
      const Values dy = random_values(pooled_shape.size(), 4);
      Values pooled(dy.size()), conv_dy(expected.y.size());
      for (Index i = 0; i < std::ssize(dy); ++i) {
        const Index n = i / (pixels * test.filters), k = flatten ? i / pixels % test.filters : i % test.filters;
        const Index pixel = flatten ? i % pixels : i / test.filters % pixels;
        Index chosen = -1;
        for (Index q = 0; q < 4; ++q) {
          const Index from =
              ((n * out_rows + pixel / columns * 2 + q / 2) * out_columns + pixel % columns * 2 + q % 2) *
                  test.filters +
              k;
          if (expected.y[from] > pooled[i]) pooled[i] = expected.y[chosen = from];
        }
        if (chosen >= 0) conv_dy[chosen] = dy[i];
      }
      expected.backward(conv_dy);

      for_each_type_and_width(GetParam(), [&]<class T>(T) {
        const Runtime on = runtime();
        constexpr DType dtype = dtype_of<T>;
        const Conv2dSettings settings{test.window, test.groups, Precision::f32};
        const Tensor x = tensor_of(on, dtype, expected.x_shape, expected.x), y = nan_tensor(on, dtype, pooled_shape);
        const Tensor choice(on, DType::u8, pooled_shape);
        const Tensor w = tensor_of(on, dtype, expected.w_shape, expected.w);
        on.submit<ConvReluPoolForward<T>>(x, w, tensor_of(on, dtype, {test.filters}, expected.b), y, choice, settings,
                                          flatten);
        EXPECT_TRUE(near(y, pooled, rounding<T>));
        for (const Tensor& dx : {Tensor(), nan_tensor(on, dtype, expected.x_shape)}) {
          const Tensor dw = nan_tensor(on, dtype, expected.w_shape), db = nan_tensor(on, dtype, {test.filters});
          on.submit<ConvReluPoolBackward<T>>(x, w, tensor_of(on, dtype, pooled_shape, dy), choice, dx, dw, db, settings,
                                             flatten);
          EXPECT_TRUE(!dx || near(dx, expected.dx, rounding<T>));
          EXPECT_TRUE(near(dw, expected.dw, 10 * rounding<T>));
          EXPECT_TRUE(near(db, expected.db, 10 * rounding<T>));
        }
        const Tensor none, dx_alone = nan_tensor(on, dtype, expected.x_shape);
        on.submit<ConvReluPoolBackward<T>>(x, w, tensor_of(on, dtype, pooled_shape, dy), choice, dx_alone, none, none,
                                           settings, flatten);
        EXPECT_TRUE(near(dx_alone, expected.dx, rounding<T>));
      });
    }
  }
}

}  // namespace
}  // namespace yoke::test
