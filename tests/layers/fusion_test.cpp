#include <cmath>
#include <numeric>

#include "support/gradient_check.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/layers/all.hpp"
#include "yoke/training/evaluator.hpp"
#include "yoke/training/trainer.hpp"

namespace yoke::test {
namespace {

std::vector<Layer> normed(int filters) {
  return {Conv2d{.filters = filters, .kernel = 3, .padding = 1, .bias = false}, BatchNorm{}, Relu{}};
}

/// Every way in which a convolution, a batch norm, a pool and a residual sum can meet.
std::vector<Layer> small_resnet() {
  std::vector<Layer> layers = normed(8);
  for (const Layer& layer : normed(16)) layers.push_back(layer);
  layers.insert(layers.end(), {MaxPool2d{2}, Residual{normed(16)}, Conv2d{.filters = 8, .kernel = 1}, Tanh{},
                               Residual{normed(6), {Conv2d{.filters = 6, .kernel = 1}}},
                               Conv2d{.filters = 8, .kernel = 2}, Relu{}, MaxPool2d{2}, Flatten{}, Dense{3}});
  return layers;
}

YOKE_TEST_ON_EACH_DEVICE(Fusions);

TEST_P(Fusions, OfBatchNormAndPoolHaveTheRightGradients) {
  for (const Shape& input : {Shape{4, 6, 8}, Shape{3, 5, 7}, Shape{37, 2, 3}})
    EXPECT_TRUE(gradients_match(runtime(), {input, {BatchNorm{}, Relu{}, MaxPool2d{2}}}));
}

/// What two steps add to the weights.
Values change_of_weights(const Runtime& runtime, Precision precision, const PlanOptions& plan) {
  const Architecture architecture{{3, 13, 12}, small_resnet()};
  const Model model(runtime, architecture, {precision});
  const auto weights = [&] {
    Values all;
    for (const auto& [name, array] : model.state_dict()) {
      if (name.ends_with("weight")) std::ranges::copy(values_of(array), std::back_inserter(all));
    }
    return all;
  };
  const Dataset data{Array({24, 3, 13, 12}, random_values(24 * 3 * 13 * 12, 1)), Array(DType::i32, {24})};
  Values change = weights();
  Trainer(model, data, {.epochs = 1, .batch = 12, .optimizer = Optimizer::sgd, .lr = 0.01, .plan = plan}).run();
  std::ranges::transform(weights(), change, change.begin(), std::minus{});
  return change;
}

double cosine(const Values& a, const Values& b) {
  const auto dot = [](const Values& x, const Values& y) {
    return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
  };
  return dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
}

TEST_P(Fusions, TrainAResidualNetworkAsItsSeparateLayersDo) {
  const Values plain = change_of_weights(runtime(), Precision::f64, {Grain::layer, "1"});
  for (const std::string shards : {"1", "7,5"}) {
    EXPECT_TRUE(near(change_of_weights(runtime(), Precision::f64, {Grain::step, shards}), plain, 1e-10));
    EXPECT_GT(cosine(change_of_weights(runtime(), Precision::f32, {Grain::step, shards}), plain), 0.99999);
    // Seven bits change a few ReLUs' and pools' choices, so only the direction is kept.
    EXPECT_GT(cosine(change_of_weights(runtime(), Precision::bf16, {Grain::step, shards}), plain), 0.99);
  }
}

TEST(FusedPool, PassesOnInfinitiesOfBothSignsAsInfinity) {
  Model model(runtime(Devices::cpu), {{1, 4, 4}, {Conv2d{1, 3}, Relu{}, MaxPool2d{2}, Flatten{}}});
  model.load_state_dict(
      {{"0.weight", Array({1, 1, 3, 3}, Values{1, -1, 1, -1, 1, -1, 1, -1, 1})}, {"0.bias", Array({1}, Values{0})}});
  Values pixels(16);
  pixels[5] = INFINITY;
  const Dataset data{Array({1, 1, 4, 4}, pixels)};
  EXPECT_EQ(values_of(evaluate(model, data, {.plan = {Grain::step, "1"}}).outputs), Values{INFINITY});
}

}  // namespace
}  // namespace yoke::test
