#include <algorithm>

#include "support/arrangements.hpp"
#include "support/values.hpp"
#include "yoke/codelets/support/random.hpp"
#include "yoke/layers/all.hpp"
#include "yoke/training/evaluator.hpp"
#include "yoke/training/trainer.hpp"

namespace yoke::test {
namespace {

constexpr Index samples = 6, units = 67, steps = 2;
constexpr double p = 0.25;

/// Sample n is the n-th unit vector, so column n of the weights moves exactly where its mask kept a value.
Dataset unit_vectors() {
  Values x(samples * samples);
  for (Index n = 0; n < samples; ++n) x[n * samples + n] = 1;
  return {Array({samples, samples}, x), Array({samples, units}, Values(samples * units, 5))};
}

Model dense_and_dropout(const Runtime& runtime) {
  return {runtime, {{samples}, {Dense{.units = units, .bias = false}, Dropout{.p = p}}, Loss::mse}, {Precision::f64}};
}

/// For each step, unit and sample, whether the value was kept. Also checks both passes' scaling.
std::vector<bool> masks(const Runtime& runtime, const PlanOptions& plan, std::uint64_t seed) {
  const Model model = dense_and_dropout(runtime);
  Trainer trainer(
      model, unit_vectors(),
      {.batch = samples, .optimizer = Optimizer::sgd, .lr = 1, .shuffle = false, .seed = seed, .plan = plan});
  std::vector<bool> kept;
  for (Index step = 0; step < steps; ++step) {
    Values expected = values_of(model.state_dict().at("0.weight"));
    const double loss = trainer.run_epoch().loss;
    const Values after = values_of(model.state_dict().at("0.weight"));
    double squares = 0;
    for (std::size_t i = 0; i < after.size(); ++i) {
      kept.push_back(after[i] != expected[i]);
      const double factor = kept.back() ? 1 / (1 - p) : 0, error = expected[i] * factor - 5;
      squares += error * error;
      expected[i] -= 2 * error * factor / (samples * units);
    }
    EXPECT_TRUE(near(after, expected, 1e-12));
    EXPECT_TRUE(near(Values{loss}, {squares / (samples * units)}, 1e-12));
  }
  return kept;
}

YOKE_TEST_IN_EACH_ARRANGEMENT(DropoutMasks);

TEST_P(DropoutMasks, DependOnlyOnSeedStepSampleAndElement) {
  const std::uint64_t seed = 3;
  const detail::Random layer = detail::Random(seed).at(detail::for_layers).at(detail::hash_of(std::string("1")));
  std::vector<bool> expected;
  for (Index step = 0; step < steps; ++step) {
    for (Index i = 0; i < units * samples; ++i) {
      expected.push_back(detail::Random(layer.bits()).at(step).at(i % samples).at(i / samples).uniform() >= p);
    }
  }
  const std::vector<bool> kept = masks(runtime(), GetParam().plan(samples), seed);
  EXPECT_EQ(kept, expected);
  EXPECT_NEAR(static_cast<double>(std::ranges::count(kept, false)) / (steps * units * samples), p, 0.05);
}

TEST(Dropout, IsOffInEvaluation) {
  const Model model = dense_and_dropout(runtime());
  const Values w = values_of(model.state_dict().at("0.weight"));
  Values columns;
  for (Index i = 0; i < samples * units; ++i) columns.push_back(w[i % units * samples + i / units]);
  EXPECT_EQ(values_of(evaluate(model, unit_vectors()).outputs), columns);
}

}  // namespace
}  // namespace yoke::test
