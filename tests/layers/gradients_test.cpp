#include "support/gradient_check.hpp"
#include "support/runtimes.hpp"
#include "yoke/layers/all.hpp"

namespace yoke::test {
namespace {

YOKE_TEST_ON_EACH_DEVICE(Gradients);

TEST_P(Gradients, Dense) {
  EXPECT_TRUE(gradients_match(runtime(), {{7}, {Dense{.units = 5}}}));
  EXPECT_TRUE(gradients_match(runtime(), {{4, 19}, {Dense{.units = 21, .bias = false}}, 5}));
  EXPECT_TRUE(gradients_match(runtime(), {{2, 3, 4}, {Dense{.units = 2}}, 1}));
}

TEST_P(Gradients, Conv2d) {
  EXPECT_TRUE(gradients_match(runtime(), {{1, 6, 7}, {Conv2d{.filters = 4, .kernel = 3}}}));
  EXPECT_TRUE(gradients_match(
      runtime(), {{5, 7, 6}, {Conv2d{.filters = 3, .kernel = {3, 2}, .stride = {2, 1}, .padding = {1, 2}}}}));
  EXPECT_TRUE(
      gradients_match(runtime(), {{6, 7, 7}, {Conv2d{.filters = 4, .kernel = 2, .dilation = {2, 3}, .groups = 2}}, 1}));
}

TEST_P(Gradients, MaxPool2d) {
  EXPECT_TRUE(gradients_match(runtime(), {{3, 5, 7}, {MaxPool2d{.kernel = 2}}}));
  EXPECT_TRUE(
      gradients_match(runtime(), {{2, 6, 5}, {Relu{}, MaxPool2d{.kernel = {3, 2}, .stride = 1, .padding = 1}}}));
}

TEST_P(Gradients, Activations) {
  for (const Layer& layer : std::vector<Layer>{Relu{}, LeakyRelu{.slope = -0.2}, Sigmoid{}, Tanh{}, Gelu{}}) {
    EXPECT_TRUE(gradients_match(runtime(), {{37}, {layer}})) << layer.type();
  }
}

TEST_P(Gradients, FlattenAndReshape) {
  EXPECT_TRUE(gradients_match(runtime(), {{3, 4, 5}, {Flatten{}}}));
  EXPECT_TRUE(gradients_match(runtime(), {{3, 4, 5}, {Reshape{{2, -1, 3}}}}));
}

}  // namespace
}  // namespace yoke::test
