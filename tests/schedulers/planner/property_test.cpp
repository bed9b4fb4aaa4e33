// The plan never changes the mathematics: random models, batches, grains, shards and devices give the same weights.

#include <rapidcheck.h>

#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

int pick(int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }

Layer random_layer(bool on_images) {
  const Size2 kernel{pick(1, 3), pick(1, 3)};
  const std::vector<Layer> anywhere{Relu{},
                                    Tanh{},
                                    Gelu{},
                                    Softmax{},
                                    Dropout{.p = 0.3},
                                    LayerNorm{},
                                    Residual{{Sigmoid{}}},
                                    Dense{.units = pick(2, 9), .bias = pick(0, 1) == 1}};
  const std::vector<Layer> for_images{
      Conv2d{.filters = pick(1, 7), .kernel = kernel, .stride = pick(1, 2), .padding = pick(0, 1)},
      MaxPool2d{.kernel = kernel}, AvgPool2d{.kernel = kernel}, BatchNorm{}};
  const std::vector<Layer>& choices = on_images && pick(0, 1) == 1 ? for_images : anywhere;
  return choices[pick(0, static_cast<int>(choices.size()) - 1)];
}

Architecture random_architecture() {
  Architecture architecture{{pick(1, 5), pick(6, 10), pick(6, 10)}, {Conv2d{.filters = pick(1, 6), .kernel = 3}}};
  if (pick(0, 1) == 1) architecture.layers.insert(architecture.layers.end(), {Relu{}, MaxPool2d{.kernel = 2}});
  for (const bool on_images : {true, false}) {
    for (int count = pick(0, 3); count > 0; --count) {
      architecture.layers.push_back(random_layer(on_images));
      try {
        architecture.output();
      } catch (const InputError&) {
        architecture.layers.pop_back();  // its kernel was larger than what is left of the image
      }
    }
    architecture.layers.push_back(on_images ? Layer(Flatten{}) : Dense{.units = 4});
  }
  return architecture;
}

std::string random_shards(int batch) {
  const int first = pick(0, batch - 1), form = pick(0, 3);
  if (form == 0) return "auto";
  return form == 1 && first > 0 ? std::to_string(first) + "," + std::to_string(batch - first)
                                : std::to_string(pick(1, batch));
}

void trains_to_the_same_weights() {
  const Architecture architecture = random_architecture();
  const int batch = pick(1, 20);
  const Dataset data =
      synthetic_dataset({.samples = pick(batch, 3 * batch), .shape = architecture.input, .outputs = 4});
  TrainOptions options{
      .epochs = 2, .batch = batch, .optimizer = static_cast<Optimizer>(pick(0, 3)), .lr = 0.02, .seed = 3};
  if (options.optimizer != Optimizer::sgd) options.eps = 1e-4;
  if (pick(0, 2) == 0) options.clip_norm = 0.5;
  const auto train = [&](Devices devices, const PlanOptions& plan) {
    const Model model(runtime(devices), architecture, {Precision::f64});
    options.plan = plan;
    Trainer(model, data, options).run();
    return model.state_dict();
  };

  const PlanOptions plan{static_cast<Grain>(pick(0, 2)), random_shards(batch)};
  RC_LOG() << to_json(architecture) << " at " << to_string(*plan.grain) << " grain, shards " << *plan.shards;
  const testing::AssertionResult same =
      near(train(Devices::all, plan), train(Devices::cpu, {Grain::layer, "1"}), 1e-10);
  if (!same) RC_FAIL(same.message());
}

TEST(AnyPlan, GivesTheSameWeights) {
  setenv("RC_PARAMS", "seed=1 max_success=20 noshrink=1", 0);
  for (const char* emulated : {"", "1,2", "3,1,1.5"}) {
    const Environment devices(Variables{{"YOKE_EMULATE", emulated}});
    EXPECT_TRUE(rc::check(std::string("YOKE_EMULATE=") + emulated, trains_to_the_same_weights));
  }
}

}  // namespace
}  // namespace yoke::test
