#include <cmath>
#include <numeric>

#include "support/errors.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

const Shape image{2, 4, 5};

Architecture network(std::size_t layers = 9) {
  const std::vector<Layer> all{Conv2d{.filters = 3, .kernel = 2},
                               BatchNorm{},
                               Gelu{},
                               Dropout{},
                               LeakyRelu{.slope = 0.2},
                               Residual{.layers = {LayerNorm{}}},
                               Flatten{},
                               Dense{.units = 4},
                               Softmax{}};
  return {image, {all.begin(), all.begin() + static_cast<Index>(layers)}};
}

/// What an Evaluator gives for the first layers. A seed gives a layer the same weights in any model.
Values evaluated(const Runtime& runtime, std::size_t layers, const Values& x) {
  const Model model(runtime, network(layers), {Precision::f64});
  const Dataset data{Array(image.batched(std::ssize(x) / image.size()), x)};
  return values_of(evaluate(model, data, {.plan = {Grain::layer, "1"}}).outputs);
}

YOKE_TEST_ON_EACH_DEVICE(Neurons);

TEST_P(Neurons, GiveEveryLayersOutputAndTheInputsGradient) {
  const Values x = random_values(3 * image.size(), 1), dy = random_values(12, 2);
  NeuronDerivatives derivatives(Model(runtime(), network(), {Precision::f64}));
  const auto call = [&](const Values& input) -> auto& {
    return derivatives(tensor_of(runtime(), DType::f64, image.batched(3), input),
                       tensor_of(runtime(), DType::f64, {3, 4}, dy));
  };
  call(random_values(3 * image.size(), 3));
  const NeuronDerivatives::Result& result = call(x);

  ASSERT_EQ(result.outputs.size(), 9);
  EXPECT_EQ(result.outputs[0].shape(), (Shape{3, 3, 3, 4}));
  for (std::size_t i = 0; i < 9; ++i) {
    EXPECT_TRUE(near(result.outputs[i], evaluated(runtime(), i + 1, x), 1e-12)) << "layer " << i;
    EXPECT_EQ(static_cast<bool>(result.derivatives[i]), i == 2 || i == 4) << "layer " << i;
  }
  Values slopes = result.outputs[3].values<double>();
  for (double& value : slopes) value = value > 0 ? 1 : 0.2;
  EXPECT_TRUE(near(result.derivatives[4], slopes, 0));

  const Values gradient = result.input_gradient.values<double>();
  Values differences;
  for (std::size_t i = 0; i < x.size(); ++i) {
    const auto at = [&](double distance) {
      Values moved = x;
      moved[i] += distance;
      return std::inner_product(dy.begin(), dy.end(), call(moved).outputs.back().values<double>().begin(), 0.0);
    };
    differences.push_back((at(1e-6) - at(-1e-6)) / 2e-6);
  }
  EXPECT_TRUE(near(gradient, differences, 1e-8));
}

TEST_P(Neurons, GiveEachActivationsDerivative) {
  const Values x = random_values(2 * image.size(), 1);
  const std::vector<std::pair<Layer, double (*)(double)>> cases{
      {Relu{}, [](double v) { return v > 0 ? 1.0 : 0; }},
      {LeakyRelu{.slope = -2}, [](double v) { return v > 0 ? 1.0 : -2; }},
      {Sigmoid{}, [](double v) { return 1 / (2 + 2 * std::cosh(v)); }},
      {Tanh{}, [](double v) { return std::pow(std::cosh(v), -2); }},
      {Gelu{}, [](double v) { return std::erfc(-v / M_SQRT2) / 2 + v * std::exp(-v * v / 2) / std::sqrt(2 * M_PI); }}};
  for (const auto& [layer, formula] : cases) {
    Values expected = x;
    std::ranges::transform(x, expected.begin(), formula);
    NeuronDerivatives derivatives(Model(runtime(), {image, {layer}}));
    const auto& result = derivatives(tensor_of(runtime(), DType::f32, image.batched(2), x));
    EXPECT_TRUE(near(result.derivatives[0], expected, rounding<float>)) << layer.type();
    EXPECT_TRUE(near(result.input_gradient, expected, rounding<float>)) << layer.type();
  }
}

TEST_P(Neurons, FollowTheWeightsAndTheInputsShape) {
  Model model(runtime(), {{any_steps, 2}, {Dense{.units = 1, .bias = false}}});
  NeuronDerivatives derivatives(model);
  std::uint64_t seed = 0;
  for (const Index steps : {1, 1, 3}) {
    const Values w = random_values(2, ++seed);
    model.load_state_dict({{"0.weight", Array({1, 2}, w)}});
    Values expected;
    for (Index step = 0; step < steps; ++step) expected.insert(expected.end(), w.begin(), w.end());
    EXPECT_TRUE(near(derivatives(Tensor(runtime(), DType::f32, {1, steps, 2})).input_gradient, expected, 0));
  }
}

TEST(NeuronDerivatives, AllocateAndMoveNothingAfterTheFirstCall) {
  for (const Devices devices : {Devices::cpu, Devices::cuda, Devices::all}) {
    if (devices == Devices::cuda && !has_gpu()) continue;
    const Runtime chosen = runtime(devices);
    const Index size = 2 * image.size();
    const Values all = random_values(20 * size, 1);
    const Tensor inputs = tensor_of(chosen, DType::f32, {20 * size}, all);
    const Tensor dy = tensor_of(chosen, DType::f32, {2, 4}, random_values(8, 2));
    NeuronDerivatives derivatives(Model(chosen, network()));
    const auto& result = derivatives(inputs.part(0, image.batched(2)), dy);

    const Counters before = chosen.counters();
    for (Index call = 0; call < 600; ++call) {
      derivatives(inputs.part(call % 20 * size, image.batched(2)), call % 2 == 0 ? dy : Tensor());
    }
    EXPECT_EQ(chosen.counters().allocations, before.allocations);
    EXPECT_EQ(chosen.counters().transfers, before.transfers);
    EXPECT_TRUE(near(result.outputs.back(), evaluated(chosen, 9, {all.end() - size, all.end()}), rounding<float>));
  }
}

TEST(NeuronDerivatives, RefuseArgumentsThatDoNotFit) {
  NeuronDerivatives derivatives(Model(runtime(), network()));
  const auto zeros = [](const Shape& shape, DType dtype = DType::f32) { return Tensor(runtime(), dtype, shape); };
  EXPECT_THAT([&] { derivatives(zeros(image)); }, throws("x must be f32 [1,2,4,5]", "f32 [2,4,5]"));
  EXPECT_THAT([&] { derivatives(zeros({3, 2, 4, 5}, DType::u8)); }, throws("f32 [3,2,4,5]", "u8"));
  EXPECT_THAT([&] { derivatives(zeros({0, 2, 4, 5})); }, throws("[0,2,4,5]"));
  EXPECT_THAT([&] { derivatives({}); }, throws("empty"));
  EXPECT_THAT([&] { derivatives(zeros({3, 2, 4, 5}), zeros({4})); }, throws("dy must be f32 [3,4]"));
}

}  // namespace
}  // namespace yoke::test
