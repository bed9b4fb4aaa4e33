// Parameter groups, frozen weights and Adam's betas.

#include <cmath>

#include "support/errors.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

const Architecture network{{2, 5, 5}, {Conv2d{3, 2}, BatchNorm{}, Tanh{}, Conv2d{2, 2}, Flatten{}, Dense{6}, Dense{4}}};
const Dataset data = synthetic_dataset({.samples = 6, .shape = {2, 5, 5}, .outputs = 4});

YOKE_TEST_ON_EACH_DEVICE(Groups);

TEST_P(Groups, HaveTheirOwnRateAndDecayUnderAdamWithOtherBetas) {
  const Model model(runtime(), network, {Precision::f64});
  const TrainOptions options{.optimizer = Optimizer::adamw,
                             .lr = 0.1,
                             .eps = 1e-3,
                             .weight_decay = 0.5,
                             .betas = {{0.5, 0.75}},
                             .groups = {{.parameters = "3.weight", .frozen = true},
                                        {.parameters = "5.*", .frozen = true},
                                        {.parameters = "6.*", .lr = 0.02},
                                        {.parameters = "*.bias", .weight_decay = 0}}};
  Stepper step(model, options);
  std::map<std::string, std::array<Values, 2>> moments;
  for (int count = 1; count <= 3; ++count) {
    step.accumulate({{data.features}, data.targets});
    StateDict expected = model.state_dict();
    EXPECT_EQ(step.gradients().size(), 7);
    for (const auto& [name, gradient] : step.gradients()) {
      const bool is_head = name.starts_with("6.");
      const double lr = is_head ? 0.02 : 0.1, decay = name.ends_with("bias") && !is_head ? 0 : 0.5;
      auto& [m, v] = moments[name];
      m.resize(gradient.size()), v.resize(gradient.size());
      for (Index i = 0; i < gradient.size(); ++i) {
        const double g = gradient.as<double>()[i];
        m[i] = 0.5 * m[i] + 0.5 * g, v[i] = 0.75 * v[i] + 0.25 * g * g;
        double& w = expected[name].as<double>()[i];
        w -= lr *
             (decay * w + m[i] / (1 - std::pow(0.5, count)) / (std::sqrt(v[i] / (1 - std::pow(0.75, count))) + 1e-3));
      }
    }
    step.update();
    EXPECT_TRUE(near(model.state_dict(), expected, 1e-12));
  }
  EXPECT_EQ(step.state().optimizer.size(), 2 * 7);
}

TEST_P(Groups, ThatAreFrozenKeepTheirWeightsAndStatistics) {
  const Model model(runtime(), network);
  const StateDict before = model.state_dict();
  Trainer(model, data,
          {.epochs = 2, .batch = 3, .groups = {{.parameters = "6.*"}, {.parameters = "*", .frozen = true}}})
      .run();
  for (const auto& [name, values] : model.state_dict())
    EXPECT_EQ(values_of(values) == values_of(before.at(name)), !name.starts_with("6.")) << name;
}

TEST(Optimiser, DoesNotDecayAParameterThatNothingReads) {
  const Model model(runtime(), {.input = {3}, .forward = [](Scope& scope, const std::vector<Value>& x) {
                                  scope("d", Dense{4}, x[0]);
                                  return std::vector{ops::linear(x[0], scope.parameter("d.weight"))};
                                }});
  const Values bias = values_of(model.state_dict().at("d.bias"));
  Stepper(model, {.optimizer = Optimizer::adamw, .lr = 1})({{Array(DType::f32, {6, 3})}, data.targets});
  EXPECT_EQ(values_of(model.state_dict().at("d.bias")), bias);
}

TEST(Optimiser, RefusesGroupsAndBetasThatMakeNoSense) {
  const auto making = [](const TrainOptions& options) { return [=] { Stepper(Model(runtime(), network), options); }; };
  EXPECT_THAT(making({.groups = {{.parameters = "backbone.*", .frozen = true}}}), throws("'backbone.*'", "0.weight"));
  EXPECT_THAT(making({.groups = {{.parameters = "*", .frozen = true}}}), throws("every parameter is frozen"));
  EXPECT_THAT(making({.groups = {{.parameters = "*", .lr = -1}}}), throws("learning rate"));
  EXPECT_THAT(making({.betas = {{0.9, 1}}}), throws("betas", "below 1"));
  EXPECT_THAT(making({.optimizer = Optimizer::sgd, .betas = {{0.9, 0.99}}}), throws("only to the optimizers adam"));
}

}  // namespace
}  // namespace yoke::test
