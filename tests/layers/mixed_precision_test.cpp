// Layers wide enough for their fast kernels, in f32 and in bf16 against f64.

#include <cmath>

#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/training/backpropagation.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

constexpr Index samples = 3;

double relative_error(const Array& actual, const Array& expected) {
  const Values ours = values_of(actual), exact = values_of(expected);
  double error = 0, size = 0;
  for (std::size_t i = 0; i < exact.size(); ++i)
    error += std::pow(ours[i] - exact[i], 2), size += std::pow(exact[i], 2);
  return std::sqrt(error / size);
}

Array random_array(const Shape& sample, std::uint64_t seed, Index count = samples) {
  return {sample.batched(count), random_values(count * sample.size(), seed)};
}

/// Without targets it differentiates a random sum of the outputs.
void expect_only_rounding(const Runtime& runtime, const Architecture& architecture, const Array& targets = {},
                          const Array& lengths = {}) {
  const Index count = lengths ? lengths.size() : samples;
  const Batch batch{{random_array(architecture.input, 1, count)}, targets, lengths};
  const auto dy = targets ? std::vector<Array>() : std::vector{random_array(architecture.output(), 2, count)};
  const auto gradients = [&](Precision precision, Grain grain) {
    return detail::Backpropagation(Model(runtime, architecture, {precision}), batch, dy, grain).gradients(batch);
  };
  const StateDict exact = gradients(Precision::f64, Grain::layer);
  for (const Grain grain : {Grain::step, Grain::layer}) {
    for (const auto& [precision, tolerance] : {std::pair(Precision::f32, 1e-4), {Precision::bf16, 3e-2}}) {
      for (const auto& [name, gradient] : gradients(precision, grain))
        EXPECT_LT(relative_error(gradient, exact.at(name)), tolerance)
            << name << " at " << to_string(grain) << " grain";
    }
  }
}

YOKE_TEST_ON_EACH_DEVICE(MixedPrecision);

TEST_P(MixedPrecision, KeepsTheGradientsOfATransformerBlock) {
  for (const Index steps : {21, 150}) {
    expect_only_rounding(
        runtime(),
        {.input = {steps, 128}, .forward = [=](Scope& scope, const std::vector<Value>& inputs) {
           const Value x = scope("in", Dense{128}, inputs[0]),
                       qkv = scope("qkv", Dense{384}, scope("norm", LayerNorm{}, x));
           const auto heads = [&](Index first) {
             return ops::transpose(ops::reshape(ops::slice(qkv, 1, first, first + 128), {steps, 2, 64}), 0, 1);
           };
           const auto merged = [&](const Value& y) { return ops::reshape(ops::transpose(y, 0, 1), {steps, 128}); };
           const Value plain = ops::attention(heads(0), heads(128), heads(256), {}, {.causal = true});
           const Value turned = ops::attention(ops::rotary(heads(0)), ops::rotary(heads(128), 100, true), heads(256),
                                               {}, {.dropout = 0.2});
           const Value sum = x + scope("out", Dense{128}, merged(plain)) + scope("drop", Dropout{0.3}, merged(turned));
           return std::vector{
               sum + scope("down", Dense{128}, ops::gelu(scope("up", Dense{203}, ops::rms_norm(sum, {}, 1e-5))))};
         }});
  }
}

TEST_P(MixedPrecision, KeepsTheGradientsOfALossOverAPaddedVocabulary) {
  for (const double smoothing : {0.0, 0.1}) {
    for (const int words : {2051, 2056}) {
      expect_only_rounding(runtime(),
                           {.input = {4, 64},
                            .layers = {Dense{words}},
                            .loss_function =
                                [=](const auto& y, const Value& labels) {
                                  return ops::cross_entropy(y[0], labels,
                                                            {.ignore_index = -1, .label_smoothing = smoothing});
                                }},
                           Array({samples, 4}, std::vector{0, 2050, -1, 7, 8, 1000, 1, 2047, 2048, -1, 5, 5}));
    }
  }
}

TEST_P(MixedPrecision, KeepsTheGradientsOfAnInvertedResidual) {
  const auto depthwise = [](int kernel, int stride) {
    return Conv2d{
        .filters = 16, .kernel = kernel, .stride = stride, .padding = kernel / 2, .groups = 16, .bias = false};
  };
  expect_only_rounding(
      runtime(), {{8, 13, 10},
                  {Conv2d{16, 1}, Silu{}, Residual{{depthwise(3, 1), BatchNorm{}}}, depthwise(5, 2), depthwise(3, 2)}});
}

TEST_P(MixedPrecision, KeepsTheGradientsOfWideRecurrencesOnRaggedSequences) {
  expect_only_rounding(runtime(), {{5, 9}, {Lstm{352, true}, Gru{352}}}, {}, Array({samples}, std::vector{2, 5, 1}));
}

/// An H100 needs several launches for these samples.
TEST_P(MixedPrecision, KeepsTheGradientsOfRecurrencesWhoseWeightsAndSamplesComeInParts) {
  std::vector<int> lengths(101, 3);
  lengths[7] = lengths[99] = 2;
  for (const Layer& layer : {Layer(Lstm{640}), Layer(Gru{640, true})})
    expect_only_rounding(runtime(), {{3, 8}, {layer}}, {}, Array({101}, lengths));
}

}  // namespace
}  // namespace yoke::test
