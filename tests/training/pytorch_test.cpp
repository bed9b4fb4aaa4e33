// Every case in tests/fixtures, under every arrangement of devices, against what PyTorch computed.

#include <nlohmann/json.hpp>

#include "support/arrangements.hpp"
#include "support/files.hpp"
#include "support/values.hpp"
#include "yoke/training/evaluator.hpp"
#include "yoke/training/trainer.hpp"

namespace yoke::test {
namespace {

using Json = nlohmann::json;
constexpr double tolerance = 1e-10;

Array array_of(const Json& json) {
  return {Shape(json["shape"].get<std::vector<Index>>()), json["values"].get<Values>()};
}

StateDict tensors_of(const Json& json) {
  StateDict tensors;
  for (const auto& [name, tensor] : json.items()) tensors[name] = array_of(tensor);
  return tensors;
}

TrainOptions options_of(const Json& train) {
  const auto optional = [&](const char* key) {
    return train.contains(key) ? std::optional(train[key].get<double>()) : std::nullopt;
  };
  const std::map<std::string, Optimizer> optimizers{
      {"sgd", Optimizer::sgd}, {"adagrad", Optimizer::adagrad}, {"adam", Optimizer::adam}, {"adamw", Optimizer::adamw}};
  const std::map<std::string, Schedule> schedules{
      {"constant", Schedule::constant}, {"cosine", Schedule::cosine}, {"one_cycle", Schedule::one_cycle}};
  return {.epochs = train["epochs"],
          .batch = train["batch"],
          .optimizer = optimizers.at(train["optimizer"]),
          .lr = train["lr"],
          .momentum = train.value("momentum", 0.0),
          .eps = optional("eps"),
          .weight_decay = optional("weight_decay"),
          .clip_norm = optional("clip_norm"),
          .schedule = schedules.at(train.value("schedule", "constant")),
          .shuffle = false};
}

const Json& fixtures() {
  static const Json all = [] {
    Json cases;
    for (const auto& file : std::filesystem::directory_iterator(source_path("tests/fixtures/expected"))) {
      cases.update(Json::parse(contents(file)));
    }
    return cases;
  }();
  return all;
}

/// One step of SGD at rate 1 subtracts exactly the gradient.
StateDict first_gradients(const Model& model, const Dataset& data, const TrainOptions& options, const Json& names) {
  const StateDict before = model.state_dict();
  Trainer(model, data.slice(0, options.batch),
          {.epochs = 1,
           .batch = options.batch,
           .optimizer = Optimizer::sgd,
           .lr = 1,
           .shuffle = false,
           .plan = options.plan})
      .run();
  const StateDict after = model.state_dict();
  StateDict gradients;
  for (const auto& [name, unused] : names.items()) {
    Values difference = values_of(before.at(name));
    std::ranges::transform(difference, values_of(after.at(name)), difference.begin(), std::minus{});
    gradients[name] = Array(before.at(name).shape(), difference);
  }
  return gradients;
}

YOKE_TEST_IN_EACH_ARRANGEMENT(PyTorch);

TEST_P(PyTorch, GivesTheSameOutputsGradientsAndWeights) {
  ASSERT_FALSE(fixtures().empty());
  for (const auto& [name, fixture] : fixtures().items()) {
    SCOPED_TRACE(name);
    const Dataset data{array_of(fixture["x"]), array_of(fixture["targets"]),
                       fixture.contains("lengths") ? array_of(fixture["lengths"]) : Array()};
    TrainOptions options = options_of(fixture["train"]);
    options.plan = GetParam().plan(options.batch);
    Model model(runtime(), parse_model(fixture["model"].dump()), {Precision::f64});

    model.load_state_dict(tensors_of(fixture["weights"]));
    const Evaluation evaluation = evaluate(model, data, {options.batch, options.plan});
    EXPECT_TRUE(near(values_of(evaluation.outputs), fixture["outputs"]["values"], tolerance));
    EXPECT_TRUE(
        near(first_gradients(model, data, options, fixture["gradients"]), tensors_of(fixture["gradients"]), tolerance));

    model.load_state_dict(tensors_of(fixture["weights"]));
    Trainer trainer(model, data, options);
    Values losses;
    trainer.run([&](const EpochResult& epoch) { losses.push_back(epoch.loss); });
    EXPECT_TRUE(near(losses, fixture["losses"], tolerance));
    EXPECT_TRUE(near(model.state_dict(), tensors_of(fixture["trained"]), tolerance));
    for (const std::string& device : GetParam().pair) {
      EXPECT_TRUE(trainer.placement().tasks_on(device) > 0 || options.batch == 1) << "nothing ran on " << device;
    }
  }
}

}  // namespace
}  // namespace yoke::test
