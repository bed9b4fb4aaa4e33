// A user's own loop.

#include <cmath>

#include "support/arrangements.hpp"
#include "support/errors.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

const Architecture cnn{{2, 6, 6}, {Conv2d{3, 3}, BatchNorm{}, Relu{}, Dropout{0.2}, Flatten{}, Dense{4}}};
const Architecture mlp{{5}, {Dense{7}, Tanh{}, Dense{4}}};

Dataset data_for(const Architecture& architecture, Index samples) {
  return synthetic_dataset({.samples = samples, .shape = architecture.input, .outputs = 4});
}

Batch batch_of(const Dataset& data, Index first, Index count) {
  return {{data.features.rows(first, count)}, data.targets.rows(first, count)};
}

Model exact(const Runtime& runtime, const Architecture& architecture) {
  return {runtime, architecture, {Precision::f64}};
}

YOKE_TEST_IN_EACH_ARRANGEMENT(OwnLoop);

TEST_P(OwnLoop, TrainsAsATrainerDoesWhileItsArraysAreRefilled) {
  const Dataset data = data_for(cnn, 30);
  const TrainOptions options{
      .epochs = 1, .batch = 6, .eps = 1e-3, .clip_norm = 1, .shuffle = false, .plan = GetParam().plan(6)};
  const Model expected = exact(runtime(), cnn), model = exact(runtime(), cnn);
  Trainer trainer(expected, data, options);
  const EpochResult epoch = trainer.run_epoch();

  Stepper step(model, options);
  const Batch reused{{Array(DType::f32, {6, 2, 6, 6})}, Array(DType::i32, {6})};
  std::vector<StepResult> results;
  for (Index first = 0; first < 30; first += 6) {
    const Batch next = batch_of(data, first, 6);
    std::ranges::copy(next.inputs[0].bytes(), reused.inputs[0].bytes().begin());
    std::ranges::copy(next.targets.bytes(), reused.targets.bytes().begin());
    results.push_back(step(reused));
  }
  Values means(2);
  for (const StepResult& result : results) means[0] += result.loss() / 5, means[1] += result.accuracy() / 5;
  EXPECT_TRUE(near(means, {epoch.loss, epoch.accuracy}, 1e-12));
  EXPECT_TRUE(near(model.state_dict(), expected.state_dict(), 1e-11));
  EXPECT_TRUE(near(step.state().optimizer, trainer.state().optimizer, 1e-11));
  EXPECT_TRUE(near(values_of(step.outputs(batch_of(data, 0, 6))[0]),
                   values_of(evaluate(expected, data.slice(0, 6)).outputs), 1e-11));
}

YOKE_TEST_ON_EACH_DEVICE(Accumulation);

TEST_P(Accumulation, OfUnequalBatchesIsOneLargeBatch) {
  const Dataset data = data_for(mlp, 12);
  const Model expected = exact(runtime(), mlp), model = exact(runtime(), mlp);
  const TrainOptions options{.lr = 0.1, .eps = 1e-3, .clip_norm = 0.1};
  Stepper whole(expected, options), pieces(model, options);
  for (int update = 0; update < 3; ++update) {
    whole(batch_of(data, 0, 12));
    pieces.accumulate(batch_of(data, 0, 5));
    pieces.accumulate(batch_of(data, 5, 2));
    pieces(batch_of(data, 7, 5));
  }
  EXPECT_EQ(pieces.steps(), 3);
  EXPECT_TRUE(near(model.state_dict(), expected.state_dict(), 1e-12));
}

TEST_P(Accumulation, CountsEachBatchByTheWeightsOfItsLabels) {
  const Architecture tagger{{3, 2}, {Gru{4, true}}};
  const Array x({3, 3, 2}, random_values(18, 1)), classes({3, 3}, std::vector{0, 0, 1, 3, 2, 2, 1, 3, 0});
  const Array lengths({3}, std::vector{3, 1, 2});
  const auto part = [&](Index first, Index count) {
    return Batch{{x.rows(first, count)}, classes.rows(first, count), lengths.rows(first, count)};
  };
  for (const TrainOptions& options : {TrainOptions{.class_weights = {{1, 2, 4, 30}}}, {.label_smoothing = 0.1}, {}}) {
    Stepper step(exact(runtime(), tagger), options);
    step.accumulate(part(0, 3));
    const StateDict whole = step.gradients();
    step.zero_gradients();
    for (Index n = 0; n < 3; ++n) step.accumulate(part(n, 1));
    EXPECT_TRUE(near(step.gradients(), whole, 1e-13));
  }
}

TEST_P(Accumulation, ShowsTheGradientThatAnUpdateSubtracts) {
  const Dataset data = data_for(cnn, 6);
  const Model model = exact(runtime(), cnn);
  Stepper step(model, {.optimizer = Optimizer::sgd, .lr = 1});
  step.accumulate({{Array({1, 2, 6, 6}, Values(72, NAN))}, Array(DType::i32, {1})});
  step.zero_gradients();
  EXPECT_THAT([&] { step.gradients(); }, throws("accumulate first"));
  step.accumulate(batch_of(data, 0, 6));
  const StateDict before = model.state_dict(), gradients = step.gradients();
  step.set_lr_factor(0.5);
  step.update();
  EXPECT_EQ(gradients.size(), 6);
  for (const auto& [name, gradient] : gradients) {
    Values moved = values_of(before.at(name));
    std::ranges::transform(moved, values_of(gradient), moved.begin(), [](double w, double g) { return w - g / 2; });
    EXPECT_TRUE(near(values_of(model.state_dict().at(name)), moved, 1e-14)) << name;
  }
}

TEST(Stepper, UpdatesOnlyWhatTheAccumulatedBatchesReached) {
  const auto by_length = [](Scope& scope, const std::vector<Value>& x) {
    const Value mean = ops::mean(x[0], {0}), brief = scope("short", Dense{1}, mean),
                lengthy = scope("long", Dense{1}, mean);
    return std::vector{x[0].shape()[0] < 5 ? brief : lengthy};
  };
  const Model model = exact(runtime(), {.input = {any_steps, 2}, .loss = Loss::mse, .forward = by_length});
  const auto of_length = [](Index steps) {
    return Batch{{Array(DType::f32, {2, steps, 2})}, Array({2, 1}, Values{3, 4})};
  };
  Stepper step(model, {.optimizer = Optimizer::adamw});
  step.accumulate(of_length(3));
  const double alone = values_of(step.gradients().at("short.bias"))[0];
  step.accumulate(of_length(7));
  EXPECT_NEAR(values_of(step.gradients().at("short.bias"))[0], alone / 2, 1e-14);

  step.zero_gradients();
  const StateDict before = model.state_dict();
  step.accumulate(of_length(7));
  EXPECT_FALSE(step.gradients().contains("short.bias"));
  step.update();
  for (const auto& [name, values] : model.state_dict())
    EXPECT_EQ(values_of(values) == values_of(before.at(name)), name.starts_with("short")) << name;
}

TEST(Stepper, ChecksTargetsAndAppliesLengthsByEachInputsOwnSteps) {
  const Architecture architecture{
      .inputs = {{"ragged", {4, 2}}, {"whole", {any_steps, 2}}},
      .forward = [](Scope& scope, const auto& x) { return std::vector{scope("gru", Gru{3, true}, x[1])}; }};
  Stepper step(exact(runtime(Devices::cpu), architecture), {.plan = {Grain::step, "1"}});  // which repeats bit for bit
  const auto inputs = [](Index steps) {
    return std::vector{Array(DType::f32, {1, 4, 2}), Array({1, steps, 2}, random_values(2 * steps, 1))};
  };
  EXPECT_TRUE(std::isfinite(step({inputs(7), Array(DType::i32, {1, 7})}).loss()));
  EXPECT_THAT([&] { step({inputs(7), Array(DType::i32, {1, 4})}); }, throws("classes of shape [7]"));
  EXPECT_EQ(values_of(step.outputs({inputs(4), {}, Array({1}, std::vector{2})})[0]),
            values_of(step.outputs({inputs(4)})[0]));

  Stepper over_channels(Model(runtime(), {{4, 2}, {SwapAxes{}, Conv1d{4, 1}}, Loss::mse}));
  EXPECT_THAT([&] { over_channels({{inputs(4)[0]}, Array(DType::f32, {1, 4, 4}), Array({1}, std::vector{2})}); },
              throws("not the first axis"));
}

TEST(Stepper, GoesOnFromItsState) {
  const Batch batch = batch_of(data_for(cnn, 6), 0, 6);
  const TrainOptions options{.plan = {Grain::step, "1"}};
  const Model first = exact(runtime(Devices::cpu), cnn);
  Model second = exact(runtime(Devices::cpu), cnn);
  Stepper step(first, options), resumed(second, options);
  step(batch);
  second.load_state_dict(first.state_dict());
  resumed.restore(step.state());
  EXPECT_EQ(resumed(batch).loss(), step(batch).loss());
  EXPECT_TRUE(near(second.state_dict(), first.state_dict(), 0));
}

TEST(Stepper, PlansEachShapeOnceAndThenAllocatesNothing) {
  const Model model(runtime(Devices::cpu), {{any_steps, 2}, {Gru{3}, Dense{2}}});
  Stepper step(model, {.plan = {Grain::step, "4@cpu0"}});
  const auto round = [&] {
    for (const Index steps : {3, 7})
      step({{Array(DType::u8, {4, steps, 2})}, Array(DType::i64, {4}), Array({4}, std::vector{1, 2, 3, 3})});
    step.wait();
    return model.runtime().counters().allocations;
  };
  for (int cold = 0; cold < 6; ++cold) round();
  EXPECT_EQ(round(), round());
}

TEST(Stepper, RefusesWhatDoesNotSuitTheModel) {
  const Model model(runtime(), mlp);
  const StateDict before = model.state_dict();
  Stepper step(model);
  const Array x(DType::f32, {2, 5}), classes(DType::i32, {2});
  EXPECT_THAT([&] { step({{x, x}, classes}); }, throws("takes 1 inputs"));
  EXPECT_THAT([&] { step({{Array(DType::f32, {2, 6})}, classes}); }, throws("'input'", "[2,5]", "[2,6]"));
  EXPECT_THAT([&] { step({{Array(DType::f32, {0, 5})}, classes}); }, throws("no samples"));
  EXPECT_THAT([&] { step({{x}}); }, throws("no labels"));
  EXPECT_THAT([&] { step({{x}, Array({2}, std::vector{0, 4})}); }, throws("sample 1 has class 4"));
  EXPECT_THAT([&] { step.update(); }, throws("accumulate first"));
  EXPECT_THAT([&] { Stepper(model, {.schedule = Schedule::cosine}); }, throws("set_lr_factor"));
  EXPECT_TRUE(near(model.state_dict(), before, 0));
}

}  // namespace
}  // namespace yoke::test
