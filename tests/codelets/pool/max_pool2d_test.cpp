#include "yoke/codelets/pool/max_pool2d.hpp"

#include "support/runtimes.hpp"
#include "support/vector_widths.hpp"
#include "yoke/codelets/elementwise/transpose.hpp"

namespace yoke::test {
namespace {

using namespace detail;

YOKE_TEST_ON_EACH_DEVICE(ImageCodelets);

TEST_P(ImageCodelets, MaxPoolTakesTheFirstOfEquals) {
  for (const Window& window : {Window{{2, 2}, {2, 2}}, {{3, 1, 1}, {2, 3, 1}}, {{1, 3}, {5, 2, 2}}, {{7, 1}, {9, 1}}}) {
    for (const bool relu : {false, true}) {
      const Shape x_shape{2, 7, 9, 31}, y_shape{2, window.y.outputs(7), window.x.outputs(9), 31};
      Values x = random_values(x_shape.size(), 1);
      for (double& value : x) value = std::round(value * 3);
      const Values dy = random_values(y_shape.size(), 2);
      Values y(dy.size(), -INFINITY), dx(x.size());
      for (Index out = 0; out < std::ssize(y); ++out) {
        const Index pixel = out / 31, i = pixel / y_shape[2] % y_shape[1], j = pixel % y_shape[2],
                    n = pixel / y_shape[2] / y_shape[1];
        const Index top = i * window.y.stride - window.y.padding, left = j * window.x.stride - window.x.padding;
        Index chosen = 0;
        for (Index row = std::max<Index>(top, 0); row < std::min<Index>(top + window.y.size, 7); ++row) {
          for (Index column = std::max<Index>(left, 0); column < std::min<Index>(left + window.x.size, 9); ++column) {
            const Index in = ((n * 7 + row) * 9 + column) * 31 + out % 31;
            if (x[in] > y[out]) y[out] = x[chosen = in];
          }
        }
        if (relu && y[out] <= 0) {
          y[out] = 0;
        } else {
          dx[chosen] += dy[out];
        }
      }

      for_each_type_and_width(GetParam(), [&]<class T>(T) {
        const Runtime on = runtime();
        const Tensor got_y = nan_tensor(on, dtype_of<T>, y_shape), got_dx = nan_tensor(on, dtype_of<T>, x_shape);
        const Tensor choice(on, DType::i32, y_shape);
        on.submit<MaxPool2dForward<T>>(tensor_of(on, dtype_of<T>, x_shape, x), got_y, choice, window, relu);
        on.submit<MaxPool2dBackward<T>>(tensor_of(on, dtype_of<T>, y_shape, dy), choice, got_dx, window);
        EXPECT_TRUE(near(got_y, y, 0));
        EXPECT_TRUE(near(got_dx, dx, rounding<T>));
      });
    }
  }
}

TEST_P(ImageCodelets, MaxPoolLetsNanThrough) {
  const Runtime on = runtime();
  for (const bool relu : {false, true}) {
    const Tensor y(on, DType::f32, {1, 1, 2, 1});
    on.submit<MaxPool2dForward<float>>(tensor_of(on, DType::f32, {1, 1, 4, 1}, {NAN, 5, -1, NAN}), y,
                                       Tensor(on, DType::i32, y.shape()), Window{{1}, {2, 2}}, relu);
    for (const float value : y.values<float>()) EXPECT_TRUE(std::isnan(value));
  }
}

TEST_P(ImageCodelets, TransposeSwapsTheLastTwoAxes) {
  const Values x = random_values(3 * 37 * 5, 1);
  Values y(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) y[i / 185 * 185 + i % 5 * 37 + i / 5 % 37] = x[i];
  for_each_type([&]<class T>(T) {
    const Runtime on = runtime();
    const Tensor got = nan_tensor(on, dtype_of<T>, {3, 5, 37});
    on.submit<Transpose<T>>(tensor_of(on, dtype_of<T>, {3, 37, 5}, x), got);
    EXPECT_TRUE(near(got, y, 0));
  });
}

}  // namespace
}  // namespace yoke::test
