// What reaches a step from a data set: several inputs, targets with axes of their own, and writes between epochs.

#include <cmath>

#include "support/arrangements.hpp"
#include "support/errors.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

Array random_array(const Shape& shape, std::uint64_t seed) { return {shape, random_values(shape.size(), seed)}; }

Array classes(const Shape& shape, int count) {
  std::vector<std::int32_t> values(shape.size());
  for (int i = 0; i < std::ssize(values); ++i) values[i] = i * 7 % 11 % count;
  return {shape, values};
}

/// The losses of two epochs of SGD, and then the weights.
StateDict trained(const Runtime& runtime, const Architecture& architecture, const Dataset& data,
                  const PlanOptions& plan) {
  const Model model(runtime, architecture, {Precision::f64});
  const auto epochs =
      Trainer(model, data, {.epochs = 2, .batch = 3, .optimizer = Optimizer::sgd, .lr = 0.1, .plan = plan}).run();
  StateDict all = model.state_dict();
  all["losses"] = Array({2}, Values{epochs[0].loss, epochs[1].loss});
  return all;
}

YOKE_TEST_IN_EACH_ARRANGEMENT(Feeding);

TEST_P(Feeding, SeesWritesToTheArraysBetweenEpochs) {
  const Architecture architecture{{4}, {Dense{3}}};
  const Dataset data{random_array({6, 4}, 1), classes({6}, 3)}, later{random_array({6, 4}, 2), classes({6}, 2)};
  const Model model(runtime(), architecture, {Precision::f64});
  Trainer trainer(model, data, {.batch = 3, .lr = 0, .plan = GetParam().plan(3)});
  Evaluator evaluator(model, data, {3, GetParam().plan(3)});
  const double before = trainer.run_epoch().loss;
  EXPECT_NEAR(evaluator.run().loss, before, 1e-12);

  std::ranges::copy(later.features.bytes(), data.features.bytes().begin());
  std::ranges::copy(later.targets.bytes(), data.targets.bytes().begin());
  const double after = evaluate(model, later).loss;
  EXPECT_GT(std::abs(after - before), 1e-3);
  EXPECT_NEAR(trainer.run_epoch().loss, after, 1e-12);
  EXPECT_NEAR(evaluator.run().loss, after, 1e-12);

  data.targets.as<std::int32_t>()[2] = 3;
  EXPECT_THAT([&] { trainer.run_epoch(); }, throws("sample 2 has class 3"));
}

TEST_P(Feeding, GivesTheBuiltInLossesTargetsForEachPixel) {
  using Function = decltype(Architecture::loss_function);
  const auto compare = [](Loss loss, const Array& targets, const Function& function) {
    Architecture architecture{{2, 4, 5}, {Conv2d{3, 3, 1, 1}}, loss};
    const Dataset data{random_array({6, 2, 4, 5}, 1), targets};
    const StateDict built_in = trained(runtime(), architecture, data, GetParam().plan(3));
    architecture.loss_function = function;
    EXPECT_TRUE(near(built_in, trained(runtime(), architecture, data, GetParam().plan(3)), 1e-12));
  };
  compare(Loss::cross_entropy, classes({6, 4, 5}, 3),
          [](const auto& y, const Value& t) { return ops::cross_entropy(y[0], t, {.axis = 0}); });
  compare(Loss::mse, random_array({6, 3, 4, 5}, 2),
          [](const auto& y, const Value& t) { return ops::mse_loss(y[0], t); });
  compare(Loss::bce, classes({6, 3, 4, 5}, 2).converted(DType::f32),
          [](const auto& y, const Value& t) { return ops::bce_with_logits(y[0], t); });
}

TEST_P(Feeding, ScoresOnlyTheValidStepsOfASequence) {
  const Model model(runtime(), {{any_steps, 2}, {Lstm{3, true}, Dense{4}}}, {Precision::f64});
  const std::vector<std::int32_t> lengths{5, 1, 3};
  const Dataset data{random_array({3, 5, 2}, 1), classes({3, 5}, 4), Array({3}, lengths)};
  Values expected(2);
  for (int n = 0; n < 3; ++n) {
    const Dataset alone{data.features.rows(n, 1).reshaped({5, 2}).rows(0, lengths[n]).reshaped({1, lengths[n], 2}),
                        data.targets.reshaped({15}).rows(5 * n, lengths[n]).reshaped({1, lengths[n]})};
    const Evaluation scores = evaluate(model, alone, {1, {Grain::step, "1"}});
    expected[0] += scores.loss / 3, expected[1] += scores.accuracy / 3;
    std::fill_n(data.targets.as<std::int32_t>().begin() + 5 * n + lengths[n], 5 - lengths[n], -100);
  }
  const EpochResult epoch = Trainer(model, data, {.batch = 3, .plan = GetParam().plan(3)}).run_epoch();
  EXPECT_TRUE(near({epoch.loss, epoch.accuracy}, expected, 1e-12));
  EXPECT_THAT(check_gradients(runtime(), model.architecture(), {{{data.features}, data.targets, data.lengths}}),
              testing::IsEmpty());
}

TEST_P(Feeding, SplitsJoinedInputsAndReturnsEveryOutput) {
  const Architecture architecture{
      .inputs = {{"image", {2, 2, 3}}, {"tokens", {4}}},
      .forward = [](Scope&, const std::vector<Value>& x) { return std::vector{x[1], 2 * x[0]}; }};
  const Array image = random_array({5, 2, 2, 3}, 1), tokens = classes({5, 4}, 9);
  const Evaluation result = evaluate(Model(runtime(), architecture, {Precision::f64}), {join_inputs({image, tokens})},
                                     {3, GetParam().plan(3)});
  Values doubled = values_of(image);
  for (double& value : doubled) value *= 2;
  EXPECT_EQ(values_of(result.outputs), values_of(tokens));
  EXPECT_EQ(values_of(result.further_outputs.at(0)), doubled);
}

}  // namespace
}  // namespace yoke::test
