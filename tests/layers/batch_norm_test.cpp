#include <cmath>

#include "support/runtimes.hpp"
#include "support/vector_widths.hpp"
#include "yoke/layers/all.hpp"
#include "yoke/training/backpropagation.hpp"

namespace yoke::test {
namespace {

/// One training step of batch_norm + relu on [rows, channels].
struct Problem {
  Index rows, channels;
  double mean = 0;
  Values x = random_values(rows * channels, 1), dy = random_values(rows * channels, 2);
  Values w = random_values(channels, 3), b = random_values(channels, 4);
};

struct Result {
  Values y, dx, dw_and_db, running_mean, running_var;
  std::size_t calls;
};

Result by_definition(const Problem& p) {
  Result r{p.x, p.x, Values(2 * p.channels), p.w, p.w};
  const auto rows = static_cast<double>(p.rows);
  for (Index c = 0; c < p.channels; ++c) {
    const auto sum = [&](const auto& term) {
      double total = 0;
      for (Index i = c; i < std::ssize(p.x); i += p.channels) total += term(i);
      return total;
    };
    const double mean = sum([&](Index i) { return p.x[i]; }) / rows;
    const double variance = sum([&](Index i) { return std::pow(p.x[i] - mean, 2); }) / rows;
    const double deviation = std::sqrt(variance + 1e-5);
    const auto normal = [&](Index i) { return (p.x[i] - mean) / deviation; };
    const auto passed = [&](Index i) { return p.w[c] * normal(i) + p.b[c] > 0 ? p.dy[i] : 0; };
    const double dw = r.dw_and_db[c] = sum([&](Index i) { return passed(i) * normal(i); });
    const double db = r.dw_and_db[p.channels + c] = sum(passed);
    for (Index i = c; i < std::ssize(p.x); i += p.channels) {
      r.y[i] = std::max(p.w[c] * normal(i) + p.b[c], 0.0);
      r.dx[i] = p.w[c] / deviation * (passed(i) - (normal(i) * dw + db) / rows);
    }
    r.running_mean[c] = 0.1 * (mean + p.mean);
    r.running_var[c] = p.rows > 1 ? 0.9 + 0.1 * variance * rows / (rows - 1) : 1;
  }
  return r;
}

Result by_yoke(const Runtime& runtime, const Problem& p, Precision precision, Grain grain,
               const std::vector<Index>& shards) {
  const DType dtype = detail::stored_type(precision);
  Model model(runtime, {{p.channels}, {BatchNorm{}, Relu{}}, Loss::mse}, {precision});
  StateDict weights = model.state_dict();
  weights["0.weight"] = Array({p.channels}, p.w);
  weights["0.bias"] = Array({p.channels}, p.b);
  model.load_state_dict(weights);

  Values moved = p.x;
  for (double& value : moved) value += p.mean;
  const Shape shape{p.rows, p.channels};
  const Batch batch{{Array(shape, moved).converted(dtype)}};
  detail::Backpropagation passes(model, batch, {Array(shape, p.dy)}, grain, shards);
  const StateDict gradients = passes.gradients(batch);
  Values dw_and_db = values_of(gradients.at("0.weight"));
  std::ranges::copy(values_of(gradients.at("0.bias")), std::back_inserter(dw_and_db));
  std::size_t calls = 0;
  for (const auto& task : passes.program().tasks) calls += task->run.calls.size();

  weights = model.state_dict();
  EXPECT_EQ(values_of(weights["0.num_batches_tracked"]), Values{1});
  return {values_of(passes.outputs()[0]),       values_of(gradients.at("input")),    dw_and_db,
          values_of(weights["0.running_mean"]), values_of(weights["0.running_var"]), calls};
}

void expect_near(const Result& actual, const Result& expected, double tolerance) {
  EXPECT_TRUE(near(actual.y, expected.y, tolerance));
  EXPECT_TRUE(near(actual.dx, expected.dx, tolerance));
  EXPECT_TRUE(near(actual.dw_and_db, expected.dw_and_db, tolerance));
  EXPECT_TRUE(near(actual.running_mean, expected.running_mean, tolerance));
  EXPECT_TRUE(near(actual.running_var, expected.running_var, tolerance));
}

template <class T>
constexpr Precision precision_of = std::is_same_v<T, double> ? Precision::f64 : Precision::f32;

YOKE_TEST_ON_EACH_DEVICE(BatchNormStep);

TEST_P(BatchNormStep, MatchesTheDefinitionFusedOrNot) {
  // On a GPU: packed and single loads, one block and many, a ragged last tile, and more rows than one wave takes.
  for (const Problem& problem :
       {Problem{7, 1}, Problem{1301, 3}, Problem{9, 8}, Problem{203, 37}, Problem{101, 132}, Problem{45, 25604}}) {
    SCOPED_TRACE(to_string(Shape{problem.rows, problem.channels}));
    const Result expected = by_definition(problem);
    const auto check = [&]<class T>(T) {
      const Result fused = by_yoke(runtime(), problem, precision_of<T>, Grain::step, {problem.rows});
      const Result apart = by_yoke(runtime(), problem, precision_of<T>, Grain::layer, {problem.rows});
      EXPECT_EQ(fused.calls + 2, apart.calls);
      expect_near(fused, apart, rounding<T>);
      expect_near(fused, expected, rounding<T>);
    };
    problem.channels < 1000 ? for_each_type_and_width(GetParam(), check) : check(0.0);
  }
}

TEST_P(BatchNormStep, KeepsTheVarianceUnderALargeMeanHoweverItIsSharded) {
  for (const std::vector<Index>& shards : {std::vector<Index>{50}, {1, 49}, {9, 9, 8, 8, 8, 8}}) {
    // Whole numbers stay exact on top of the mean, while their squares would not.
    Problem problem{50, 5, 1e6};
    for (double& value : problem.x) value = std::round(8 * value);
    expect_near(by_yoke(runtime(), problem, Precision::f32, Grain::step, shards), by_definition(problem),
                rounding<float>);
    expect_near(by_yoke(runtime(), problem, Precision::f64, Grain::step, shards), by_definition(problem), 1e-9);
  }
}

TEST_P(BatchNormStep, OneValuePerChannelGivesTheBiasAndKeepsTheRunningVariance) {
  const Problem problem{1, 6};
  Values bias = problem.b;
  for (double& value : bias) value = std::max(value, 0.0);
  for_each_type([&]<class T>(T) {
    const Result result = by_yoke(runtime(), problem, precision_of<T>, Grain::step, {1});
    EXPECT_EQ(result.y, bias);
    EXPECT_EQ(result.dx, Values(6, 0));
    EXPECT_EQ(result.running_var, Values(6, 1));
    expect_near(result, by_definition(problem), rounding<T>);
  });
}

}  // namespace
}  // namespace yoke::test
