#include "support/errors.hpp"
#include "support/gradient_check.hpp"
#include "support/runtimes.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

/// Each takes 9 features.
std::vector<Layer> recurrent_layers(bool return_sequences) {
  return {Lstm{19, return_sequences}, Gru{19, return_sequences}, GatedScan{3, return_sequences}};
}

YOKE_TEST_ON_EACH_DEVICE(Recurrent);

TEST_P(Recurrent, GradientsMatch) {
  for (const bool return_sequences : {false, true}) {
    for (const Layer& layer : recurrent_layers(return_sequences)) {
      EXPECT_TRUE(gradients_match(runtime(), {{5, 9}, {layer}, 3, {2, 5, 1}})) << layer.type();
      EXPECT_TRUE(gradients_match(runtime(), {{return_sequences ? 1 : 4, 9}, {layer}, 1})) << layer.type();
    }
  }
  EXPECT_TRUE(gradients_match(runtime(), {{3, 1}, {Lstm{1, true}, Gru{1}}}));
}

TEST_P(Recurrent, GradientsMatchWithProductsFromALibrary) {
  EXPECT_TRUE(gradients_match(runtime(), {{2, 17}, {Lstm{65}}, 130}));
  EXPECT_TRUE(gradients_match(runtime(), {{2, 17}, {Gru{65}}, 170}));
}

TEST(RecurrentOnAGpu, MatchesTheCpuHoweverItsWeightsAreHeld) {
  YOKE_SKIP_WITHOUT_GPU();
  // In one block, in clusters of two to eight, and, for too many units or samples, not at all.
  for (const auto& [units, samples] :
       {std::pair(33, 5), {97, 3}, {128, 70}, {150, 3}, {181, 2}, {250, 2}, {350, 2}, {128, 600}}) {
    SCOPED_TRACE(to_string(Shape{units, samples}));
    const Index steps = samples > 100 ? 2 : 7;
    Dataset data = synthetic_dataset({.samples = samples, .shape = {steps, 5}, .outputs = 3});
    std::vector<std::int32_t> lengths(samples);
    for (int n = 0; n < samples; ++n) lengths[n] = static_cast<std::int32_t>(steps - n * 3 % steps);
    data.lengths = Array({samples}, lengths);
    const auto trained = [&](Devices devices, Precision precision) {
      const Model model(runtime(devices), {{steps, 5}, {Lstm{units, true}, Gru{units}, Dense{.units = 3}}},
                        {precision});
      Trainer(model, data,
              {.epochs = 3, .batch = samples, .optimizer = Optimizer::sgd, .lr = 1, .plan = {Grain::step, "1"}})
          .run();
      return model.state_dict();
    };
    const StateDict expected = trained(Devices::cpu, Precision::f64);
    EXPECT_TRUE(near(trained(Devices::cuda, Precision::f64), expected, rounding<double>));
    EXPECT_TRUE(near(trained(Devices::cuda, Precision::f32), expected, rounding<float>));
  }
}

TEST_P(Recurrent, APaddedBatchEqualsItsSequencesAloneWhateverThePaddingHolds) {
  constexpr Index steps = 6, features = 9;
  const std::vector<std::int32_t> lengths{3, 6, 1};
  Values x = random_values(3 * steps * features, 1);
  for (Index row = 0; row < 3 * steps; ++row) {
    if (row % steps >= lengths[row / steps]) std::fill_n(&x[row * features], features, NAN);
  }
  const Dataset padded{.features = Array({3, steps, features}, x),
                       .targets = Array({3}, std::vector<std::int32_t>{0, 2, 1}),
                       .lengths = Array({3}, lengths)};
  std::vector<std::vector<Layer>> networks{{Dense{.units = 4}, LayerNorm{}, Lstm{5}, Dense{.units = 3}}};
  for (const Layer& layer : recurrent_layers(false)) networks.push_back({layer, Dense{.units = 3}});
  for (const std::vector<Layer>& layers : networks) {
    SCOPED_TRACE(layers[0].type());
    const Model model(runtime(), {{any_steps, features}, layers}, {Precision::f64});
    Trainer(model, padded, {.epochs = 2, .batch = 3}).run();
    const Array together = evaluate(model, padded).outputs;
    for (Index n = 0; n < 3; ++n) {
      const Array sequence = padded.features.reshaped({3 * steps, features}).rows(n * steps, lengths[n]);
      const Array alone = evaluate(model, {.features = sequence.reshaped({1, lengths[n], features})}).outputs;
      EXPECT_TRUE(near(values_of(together.rows(n, 1)), values_of(alone), 1e-12));
    }
  }
}

TEST_P(Recurrent, TensorCoresChangeOnlyTheRounding) {
  const Dataset data{.features = Array({64, 4, 96}, random_values(64 * 4 * 96, 1))};
  const auto outputs = [&](Precision precision) {
    return values_of(evaluate(Model(runtime(), {{4, 96}, {Lstm{128, true}, Gru{128}}}, {precision}), data).outputs);
  };
  const Values exact = outputs(Precision::f32);
  EXPECT_TRUE(near(outputs(Precision::tf32), exact, 2e-3));
  EXPECT_TRUE(near(outputs(Precision::bf16), exact, 2e-2));
}

TEST(RecurrentShapes, WrongOnesAreRefusedWithARemedy) {
  const auto fitting = [](const Shape& input, const std::vector<Layer>& layers) {
    return [=] { Architecture{input, layers}.output(); };
  };
  EXPECT_THAT(fitting({1, 28, 28}, {Lstm{4}}), throws("layer 0 (lstm)", "[1,28,28]", "reshape"));
  EXPECT_THAT(fitting({5, 3}, {Lstm{4}, Gru{2}}), throws("layer 1 (gru)", "[4]", "return_sequences"));
  EXPECT_THAT(fitting({5, 10}, {GatedScan{4}}), throws("[5,10]", "dense layer of 12 units"));
  EXPECT_THAT(fitting({5, 3}, {Gru{0}}), throws("'units' must be at least 1"));
}

TEST(RecurrentShapes, RaggedSequencesKeepTheirSteps) {
  Dataset data = synthetic_dataset({.samples = 2, .shape = {6, 4}, .outputs = 3});
  data.lengths = Array({2}, std::vector<std::int32_t>{6, 2});
  const auto training = [&](std::vector<Layer> layers) {
    layers.insert(layers.end(), {Gru{2}, Dense{.units = 3}});
    return [=] { Trainer(Model(runtime(), {{6, 4}, layers}), data, {.epochs = 1, .plan = {Grain::step, "1"}}).run(); };
  };
  EXPECT_THAT(training({Reshape{{3, 8}}}), throws("layer 0 (reshape)", "[3,8]", "lengths"));
  EXPECT_THAT(training({Lstm{12}, Reshape{{6, 2}}}), throws("layer 1 (reshape)", "[6,2]", "lengths"));
  EXPECT_NO_THROW(training({Reshape{{6, -1}}})());
}

}  // namespace
}  // namespace yoke::test
