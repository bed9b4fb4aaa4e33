// Every operation's derivative rule, and the messages of the shape rules. random_graphs_test.cpp checks the values.

#include <cmath>

#include "support/errors.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

using namespace ops;

/// A function of an image x [4,3,5] and a weight w [5].
using Function = std::function<Value(Scope& scope, const Value& x, const Value& w)>;

Architecture architecture_of(const Function& function) {
  return {.input = {4, 3, 5}, .loss = Loss::mse, .forward = [=](Scope& scope, const std::vector<Value>& inputs) {
            const Value y = function(scope, inputs[0], scope.parameter("w", {5}, {.spread = 1}));
            return std::vector{reshape(y, {-1})};
          }};
}

Value positions(const Scope& scope, const Shape& shape, int bound) {
  std::vector<std::int32_t> values(shape.size());
  for (int i = 0; i < std::ssize(values); ++i) values[i] = i * i % bound;
  return scope.constant({shape, values});
}

#define CASE(expression)                                                                                          \
  {#expression, []([[maybe_unused]] Scope& s, [[maybe_unused]] const Value& x, [[maybe_unused]] const Value& w) { \
     return (expression);                                                                                         \
   }}

const std::vector<std::pair<const char*, Function>> cases{
    CASE(-x * w + x / (2 + w) - 3 / (2 + x)),
    CASE(abs(x) * sign(w) + sqrt(x + 2) * rsqrt(w + 2) + log(x + 2) + log1p(square(w))),
    CASE(sin(x) * cos(w) + erf(x) + exp(x * w) + pow(x + 2, w) + pow(2, x) + pow(x, 3)),
    CASE(maximum(x, w) * minimum(x, 0.2) + clamp(x, -0.5, 0.5) + where(x >= w, x, 2 * w)),
    CASE(relu(x) + leaky_relu(x) + sigmoid(x) + tanh(x) + silu(x) + softplus(x) + gelu(x) + gelu_tanh(x * w)),
    CASE(softmax(x* w, 0) + softmax(x, 1) * log_softmax(x, -1) + softmax(w)),
    CASE(sum(x* w, {0, 2}, true) * mean(x, {1}, true) + amax(x, {0}) * amin(x * w) + sum(w)),
    CASE(matmul(x* w, transpose(x))),
    CASE(matmul(transpose(x), slice(x, 0, 1, 2))),
    CASE(matmul(x, s.parameter("m", {5, 2}, {.spread = 1})) * matmul(w, w)),
    CASE(matmul(s.parameter("m", {2, 3}, {.spread = 1}), x)),
    CASE(matmul(s.parameter("m", {4, 2, 3}, {.spread = 1}), x)),
    CASE(matmul(w, transpose(x)) + matmul(x, w)),
    CASE(linear(x, matmul(reshape(w, {5, 1}), reshape(w, {1, 5})), w)),
    CASE(reshape(permute(x, {2, 0, 1}), {10, 6}) * reshape(x, {10, 6}) + reshape(broadcast_to(w, {12, 5}), {10, 6})),
    CASE(concat({x, slice(x, 2, 1, -1), broadcast_to(w, {4, 3, 5}), x, x* x, pad(x, 2, 1, 2, 0.5)}, -1)),
    CASE(take(x, 1, positions(s, {2, 2}, 3)) * take(w, 0, positions(s, {5}, 5))),
    CASE(take(s.parameter("table", {2, 3}, {.spread = 1}), 0, x > 0)),
    CASE(gather(x, 2, positions(s, {4, 3, 7}, 5))),
    CASE(gather(x* w, 0, x > 0) + sum(scatter_add(x * w, 1, x < 0, 2), {1}, true)),
    CASE(s("up",
           ConvTranspose2d{.filters = 6, .kernel = 3, .stride = 2, .padding = 1, .output_padding = 1, .groups = 2}, x)),
    CASE(s("norm", BatchNorm1d{},
           s("conv", Conv1d{.filters = 2, .kernel = 3, .stride = 2, .padding = 1}, reshape(x, {4, 15})))),
    CASE(interpolate(x, {7, 4}) * interpolate(x * w, {7, 4}, Upsampling::bilinear)),
    CASE(adaptive_avg_pool2d(x, {2, 3}) * adaptive_max_pool2d(x, {2, 3})),
    CASE(s("group", GroupNorm{2}, x) * s("rms", RmsNorm{}, x)),
    CASE(s("tied", Dense{5}, tanh(s("tied", Dense{5}, x)))),
    CASE(s("drop", Dropout{}, x) * s("drop", Dropout{}, w)),
    CASE(cross_entropy(x* w, positions(s, {3, 5}, 4), {.axis = 0}) + mse_loss(x * w, x) + l1_loss(x * w, x) +
         bce_with_logits(x * w, sigmoid(x))),
    CASE(cross_entropy(x* w, positions(s, {4, 3}, 5),
                       {.ignore_index = 4, .weight = 1 + positions(s, {5}, 3), .label_smoothing = 0.2})),
    CASE(x / mean_over_batch(square(x * w) + 1) + mean_over_batch(w)),
    CASE(embedding(s.parameter("table", {2, 3}, {.spread = 1}), x > 0)),
    CASE(rotary(transpose(x* w, 0, 2)) * rotary(transpose(x, 0, 2), 50, true)),
    CASE(attention(x* w, slice(x, 0, 0, 2), slice(x, 0, 2, 4), s.parameter("bias", {4, 1, 3}, {.spread = 1}))),
    CASE(attention(x, x* w, slice(x, 2, 0, 2), slice(x, 2, 0, 3), {.causal = true, .dropout = 0.3})),
    CASE(s("cross", Attention{.heads = 2, .key_heads = 1, .rotary = 100, .dropout = 0.2},
           std::vector({s("places", PositionEmbedding{20}, reshape(x, {15, 4})), reshape(x, {12, 5})}))),
    CASE(max_pool2d(conv2d(reshape(x, {2, 2, 3, 5}), s.filter_parameter("f", {3, 2, 2, 2}, {.spread = 1})), 2)),
};

YOKE_TEST_ON_EACH_DEVICE(Operations);

TEST_P(Operations, HaveTheGradientsOfFiniteDifferences) {
  for (const auto& [text, function] : cases) {
    for (const WrongGradient& wrong : check_gradients(runtime(), architecture_of(function)))
      ADD_FAILURE() << text << '\n' << to_string(wrong);
  }
}

TEST_P(Operations, RefuseAPositionOutOfRangeWithItsValue) {
  const Model model(runtime(),
                    {.input = {1}, .loss = Loss::mse, .forward = [](Scope& scope, const auto& inputs) {
                       return std::vector{take(scope.parameter("table", {3}, {.centre = 7}), 0, inputs[0] - 1)};
                     }});
  EXPECT_EQ(values_of(evaluate(model, {Array({2, 1}, Values{1, 3})}).outputs), (Values{7, 7}));
  for (const auto& [wrong, shown] : {std::pair(4.0, "3"), {0, "-1"}, {1.5, "0.5"}, {NAN, "nan"}}) {
    Values positions(300, 1);
    positions.back() = wrong;
    EXPECT_THAT([&] { evaluate(model, {Array({300, 1}, positions)}); },
                throws(std::string("sample 299 has position ") + shown, "from 0 to 2"));
  }
}

TEST_P(Operations, GiveNanForAPositionOutOfRangeThatAWeightDecides) {
  const Model model(runtime(), {.input = {1}, .loss = Loss::mse, .forward = [](Scope& scope, const auto& inputs) {
                                  const Value table = scope.parameter("table", {3}, {.centre = 1});
                                  return std::vector{take(table, 0, inputs[0] * amax(table))};
                                }});
  const Values y = values_of(evaluate(model, {Array({5, 1}, Values{2, 3, -1, 0.5, NAN})}).outputs);
  EXPECT_EQ(y[0], 1);
  for (int n = 1; n < 5; ++n) EXPECT_TRUE(std::isnan(y[n])) << n;
}

TEST_P(Operations, PadAComparisonWithAnyNumber) {
  const Model model(runtime(), {.input = {1}, .loss = Loss::mse, .forward = [](Scope&, const auto& x) {
                                  return std::vector{pad(x[0] > 0, 0, 0, 1, 0.5)};
                                }});
  EXPECT_EQ(values_of(evaluate(model, {Array({1, 1}, Values{2})}).outputs), (Values{1, 0.5}));
}

TEST_P(Operations, GiveABuiltInLossTheOutputOfEachMode) {
  const auto loss_of = [](const std::function<Value(const Value&, bool)>& ending) {
    const Architecture architecture{.input = {3}, .forward = [=](Scope& scope, const auto& x) {
                                      return std::vector{ending(x[0], scope.training())};
                                    }};
    return evaluate(Model(runtime(), architecture, {Precision::f64}),
                    {Array({1, 3}, Values{1, 2, 4}), Array({1}, std::vector{2})})
        .loss;
  };
  EXPECT_EQ(loss_of([](const Value& x, bool) { return softmax(x); }), loss_of([](const Value& x, bool) { return x; }));
  EXPECT_THAT([&] { loss_of([](const Value& x, bool training) { return training ? x : slice(x, 0, 0, 1); }); },
              throws("has class 2"));
}

TEST_P(Operations, GiveAnAdaptivePoolsGradientToTheFirstOfEqualValues) {
  const Architecture architecture{
      .input = {1},
      .forward =
          [](Scope& scope, const auto&) {
            return std::vector{adaptive_max_pool2d(scope.parameter("image", {1, 2, 3}, {}), {1, 2})};
          },
      .loss_function = [](const auto& y, const Value&) { return sum(y[0]); }};
  Stepper step(Model(runtime(), architecture));
  step.accumulate({{Array(DType::f32, {1, 1})}});
  EXPECT_EQ(values_of(step.gradients().at("image")), (Values{1, 1, 0, 0, 0, 0}));
}

TEST(ShapeRules, GiveTheRuleAndTheShapes) {
  const auto refuses = [](const std::pair<const char*, Function>& test, const auto&... words) {
    EXPECT_THAT([&] { architecture_of(test.second).output(); }, throws(words...)) << test.first;
  };
  refuses(CASE(x + slice(w, 0, 0, 4)), "[4,3,5] and [4]", "broadcast");
  refuses(CASE(matmul(x, x)), "[4,3,5] cannot be multiplied");
  refuses(CASE(sum(x, {3})), "no axis 3");
  refuses(CASE(slice(x, 0, 2, 5)), "from 2 to 5");
  refuses(CASE(permute(x, {0, 0, 1})), "each axis");
  refuses(CASE(concat({x, transpose(x)})), "[4,3,5] and [4,5,3]");
  refuses(CASE(gather(x, 0, w)), "positions of shape [5]");
  refuses(CASE(linear(w, reshape(x, {12, 5}))), "must not depend on the sample");
  refuses(CASE(mse_loss(x, w)), "targets of shape [4,3,5]");
  refuses(CASE(attention(x, slice(x, 0, 0, 3), slice(x, 0, 0, 3))), "keys [3,3,5]", "must divide");
  refuses(CASE(attention(x, x, x, w)), "[5]", "[4,3,3]");
  refuses(CASE(rotary(x)), "even number of features");
  refuses(CASE(x + Value()), "empty Value");
  refuses(CASE(s("d", Dense{2}, s("d", Dense{4}, x))), "layer d (dense)", "tied weights");
  refuses(CASE(s.parameter("later.weight")), "no parameter 'later.weight'");
}

}  // namespace
}  // namespace yoke::test
