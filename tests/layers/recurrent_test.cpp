#include "support/errors.hpp"
#include "support/gradient_check.hpp"
#include "support/runtimes.hpp"
#include "yoke/layers/all.hpp"
#include "yoke/training/evaluator.hpp"
#include "yoke/training/trainer.hpp"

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
  for (const Layer& layer : recurrent_layers(false)) {
    SCOPED_TRACE(layer.type());
    const Model model(runtime(), {{any_steps, features}, {layer, Dense{.units = 3}}}, {Precision::f64});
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

}  // namespace
}  // namespace yoke::test
