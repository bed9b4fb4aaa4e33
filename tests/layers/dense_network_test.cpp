// Step grain fuses a dense layer with its activation, and a worker then fuses calls or whole steps.

#include <cmath>
#include <string>
#include <vector>

#include "support/gradient_check.hpp"
#include "support/runtimes.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

struct Case {
  std::string name;
  Architecture architecture;
  Index samples;
  TrainOptions options;
};

std::vector<Case> cases() {
  const auto dense = [](int units, bool bias = true) { return Dense{units, bias}; };
  std::vector<Layer> deep;
  for (int i = 0; i < 10; ++i) deep.insert(deep.end(), {dense(5 + i), Tanh{}});
  return {{"more steps than one kernel takes",
           {{37}, {dense(21, false), Sigmoid{}, dense(3, false), Sigmoid{}}, Loss::mse, TargetKind::classify},
           601,
           {.batch = 1, .optimizer = Optimizer::sgd, .lr = 0.05, .schedule = Schedule::cosine}},
          {"wide, with a short last batch",
           {{785}, {dense(203), Tanh{}, dense(10)}},
           41,
           {.batch = 3, .optimizer = Optimizer::sgd, .lr = 0.01}},
          {"four layers and momentum",
           {{1, 3, 5}, {Flatten{}, dense(7), Tanh{}, dense(41), Relu{}, dense(35, false), dense(4)}},
           70,
           {.batch = 16, .optimizer = Optimizer::sgd, .lr = 0.05, .momentum = 0.9, .weight_decay = 0.01}},
          {"one unit, on values",
           {{8}, {dense(1)}, Loss::mse},
           23,
           {.batch = 5, .optimizer = Optimizer::adagrad, .lr = 0.05, .eps = 1e-2}},
          {"one layer of many outputs",
           {{9}, {dense(45)}, Loss::bce},
           23,
           {.batch = 2, .optimizer = Optimizer::adamw, .lr = 0.01, .eps = 1e-2}},
          {"a last layer in a cluster",
           {{677}, {LayerNorm{}, dense(11)}},
           140,
           {.batch = 37, .optimizer = Optimizer::sgd, .lr = 0.01}},
          {"a last layer in a cluster, on values",
           {{301}, {dense(32, false), Tanh{}}, Loss::mse},
           50,
           {.batch = 19, .optimizer = Optimizer::sgd, .lr = 0.05}},
          {"too deep for one kernel",
           {{6}, deep},
           140,
           {.batch = 2, .optimizer = Optimizer::adam, .lr = 0.001, .eps = 1e-2}},
          {"too many samples for one kernel, and clipped",
           {{6}, {dense(9), Sigmoid{}, dense(4)}},
           1200,
           {.batch = 17, .optimizer = Optimizer::sgd, .lr = 0.05, .clip_norm = 0.1}}};
}

YOKE_TEST_ON_EACH_DEVICE(DenseNetwork);

TEST_P(DenseNetwork, GradientsMatchWithEachFusedActivation) {
  const std::vector<Layer> layers{Dense{.units = 7}, Relu{}, Dense{5, false}, Sigmoid{}, Dense{.units = 3}, Tanh{}};
  EXPECT_TRUE(gradients_match(runtime(), {{11}, layers}));
  EXPECT_TRUE(gradients_match(runtime(), {{4, 11}, layers}));
  EXPECT_TRUE(gradients_match(runtime(), {{129}, {Dense{.units = 131}, Sigmoid{}}, 127})) << "through a library";
}

TEST_P(DenseNetwork, FusedStepsMatchSeparateCallsInF64) {
  for (const Case& test : cases()) {
    SCOPED_TRACE(test.name);
    const Architecture& architecture = test.architecture;
    const Dataset data = synthetic_dataset({.samples = test.samples,
                                            .shape = architecture.input,
                                            .outputs = architecture.output().size(),
                                            .task = architecture.target_kind()});
    const auto trained = [&](Devices devices, Grain grain, Precision precision) {
      const Model model(test::runtime(devices), architecture, {precision});
      TrainOptions options = test.options;
      options.epochs = 2, options.plan = {grain, "1"};
      Trainer trainer(model, data, options);
      const EpochResult last = trainer.run().back();
      StateDict all = model.state_dict();
      all.merge(trainer.state().optimizer);
      all["scores"] = Array({2}, Values{last.loss, std::isnan(last.accuracy) ? 0 : last.accuracy});
      return all;
    };
    const StateDict expected = trained(Devices::cpu, Grain::layer, Precision::f64);
    EXPECT_TRUE(near(trained(GetParam(), Grain::step, Precision::f64), expected, rounding<double>));
    EXPECT_TRUE(near(trained(GetParam(), Grain::step, Precision::f32), expected, rounding<float>));
  }
}

TEST_P(DenseNetwork, AFusedReluThatIsOffStopsAnInfiniteGradient) {
  const auto roots = [](Scope& scope, const std::vector<Value>& x) {
    return std::vector{ops::sqrt(ops::relu(scope("wide", Dense{6}, x[0])))};
  };
  const Dataset data = synthetic_dataset({.samples = 4, .shape = {3}, .outputs = 6, .task = TargetKind::regress});
  const auto trained = [&](Grain grain) {
    const Model model(runtime(), {.input = {3}, .loss = Loss::mse, .forward = roots}, {Precision::f64});
    Trainer(model, data, {.epochs = 2, .batch = 4, .optimizer = Optimizer::sgd, .plan = {grain, "1"}}).run();
    return model.state_dict();
  };
  EXPECT_TRUE(near(trained(Grain::step), trained(Grain::layer), 1e-12));
}

}  // namespace
}  // namespace yoke::test
