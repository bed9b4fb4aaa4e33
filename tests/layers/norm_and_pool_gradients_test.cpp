#include "support/gradient_check.hpp"
#include "support/runtimes.hpp"
#include "yoke/layers/all.hpp"

namespace yoke::test {
namespace {

YOKE_TEST_ON_EACH_DEVICE(NormAndPoolGradients);

TEST_P(NormAndPoolGradients, BatchNorm) {
  EXPECT_TRUE(gradients_match(runtime(), {{37}, {BatchNorm{}}, 5}));
  EXPECT_TRUE(gradients_match(runtime(), {{8, 3, 5}, {BatchNorm{.eps = 0.1}}, 1}));
  EXPECT_TRUE(gradients_match(runtime(), {{3, 4, 5}, {BatchNorm{}, Relu{}}}));
}

TEST_P(NormAndPoolGradients, LayerNorm) {
  EXPECT_TRUE(gradients_match(runtime(), {{70}, {LayerNorm{}}, 1}));
  EXPECT_TRUE(gradients_match(runtime(), {{2, 3, 5}, {LayerNorm{.eps = 0.1}}}));
  EXPECT_TRUE(gradients_match(runtime(), {{200, 6}, {LayerNorm{}}}));
}

TEST_P(NormAndPoolGradients, Softmax) {
  EXPECT_TRUE(gradients_match(runtime(), {{70}, {Softmax{}}, 1}));
  EXPECT_TRUE(gradients_match(runtime(), {{2, 3, 5}, {Softmax{}}}));
}

TEST_P(NormAndPoolGradients, Dropout) { EXPECT_TRUE(gradients_match(runtime(), {{3, 4, 5}, {Dropout{.p = 0.3}}})); }

TEST_P(NormAndPoolGradients, AvgPool2d) {
  EXPECT_TRUE(gradients_match(runtime(), {{19, 5, 7}, {AvgPool2d{.kernel = 2}}}));
  EXPECT_TRUE(gradients_match(runtime(), {{2, 6, 5}, {AvgPool2d{.kernel = {3, 2}, .stride = 1, .padding = 1}}, 1}));
  EXPECT_TRUE(gradients_match(runtime(), {{2, 9, 8}, {AvgPool2d{.kernel = 2, .stride = Size2{3, 4}}}}));
}

TEST_P(NormAndPoolGradients, GlobalAvgPool2d) {
  EXPECT_TRUE(gradients_match(runtime(), {{19, 3, 2}, {GlobalAvgPool2d{}}}));
  EXPECT_TRUE(gradients_match(runtime(), {{2, 25, 23}, {GlobalAvgPool2d{}}, 2}));
}

TEST_P(NormAndPoolGradients, Residual) {
  const Residual inner{.layers = {Dense{.units = 4}, Tanh{}}};
  EXPECT_TRUE(gradients_match(runtime(), {{4}, {inner}}));
  EXPECT_TRUE(gradients_match(
      runtime(),
      {{4}, {Residual{.layers = {inner, Dense{.units = 3}}, .shortcut = {Dense{.units = 3}, BatchNorm{}}}}}));
}

}  // namespace
}  // namespace yoke::test
