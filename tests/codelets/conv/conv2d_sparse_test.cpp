#include "yoke/codelets/conv/conv2d_sparse.hpp"

#include <vector>

#include "support/runtimes.hpp"
#include "support/vector_widths.hpp"
#include "yoke/codelets/conv/conv2d_unrolled.hpp"

namespace yoke::test {
namespace {

using namespace detail;

template <class T>
struct Gradients {
  static constexpr auto name = "gradients";
  static void cpu(CpuContext& context, In<T, 4> x, In<T> w, In<T, 4> dy, Out<T> dx, Out<T> dw, Window window,
                  bool sparse) {
    const auto conv = Convolution::of({window, 1, Precision::f32}, x.extents, dy.extent(3));
    const ConvolutionGradients<T> gradients{dw ? x.data : nullptr, w.data, dy.data, dx.data, dw.data};
    if (!sparse) return unrolled_backward(context, conv, gradients);
    EXPECT_TRUE(sparse_backward(context, conv, gradients));
  }
};

struct Case {
  Shape input;
  Index filters;
  Window window;
};

TEST(SparseConvolution, MatchesTheMatrixProducts) {
  for (const Case& test : std::vector<Case>{{{3, 10, 11, 32}, 5, {{2, 1, 1}, {5, 1, 2}}},   // a short last group
                                            {{2, 19, 18, 16}, 3, {{1}, {1}}},               // several tiles of pixels
                                            {{2, 7, 8, 8}, 70, {{2, 2, 2, 3}, {2, 3, 1}}},  // and of filters
                                            {{1, 5, 7, 112}, 3, {{1}, {3}}}}) {             // rows in uneven pieces
    const Shape& input = test.input;
    SCOPED_TRACE(to_string(input));
    const Shape output{input[0], test.window.y.outputs(input[1]), test.window.x.outputs(input[2]), test.filters};
    const Shape weights{test.filters * test.window.taps() * input[3]};
    Values dy = random_values(output.size(), 3);
    for (double& value : dy) value = std::abs(value) > 0.8 ? value : 0;

    for_each_type_and_width(Devices::cpu, [&]<class T>(T) {
      const Runtime on = runtime(Devices::cpu);
      const auto gradients = [&](bool sparse, bool wants_dx, bool wants_dw = true) {
        const Tensor dx = nan_tensor(on, dtype_of<T>, {input.size()}), dw = nan_tensor(on, dtype_of<T>, weights);
        on.submit<Gradients<T>>(tensor_of(on, dtype_of<T>, input, random_values(input.size(), 1)),
                                tensor_of(on, dtype_of<T>, weights, random_values(weights.size(), 2)),
                                tensor_of(on, dtype_of<T>, output, dy), wants_dx ? dx : Tensor(),
                                wants_dw ? dw : Tensor(), test.window, sparse);
        return std::pair(values_of(dx.read()), values_of(dw.read()));
      };
      const auto [expected_dx, expected_dw] = gradients(false, true);
      const auto [dx, dw] = gradients(true, true);
      EXPECT_TRUE(near(dx, expected_dx, rounding<T>));
      EXPECT_TRUE(near(dw, expected_dw, rounding<T>));
      EXPECT_EQ(gradients(true, false).second, dw);
      EXPECT_EQ(gradients(true, true, false).first, dx);
    });
  }
}

}  // namespace
}  // namespace yoke::test
