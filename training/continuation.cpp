#include "yoke/training/continuation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "yoke/codelets/support/random.hpp"
#include "yoke/layers/network.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

/// `chance` is uniform from 0 to 1.
std::int32_t draw(std::span<double> logits, double temperature, double chance) {
  const auto likeliest = std::ranges::max_element(logits);
  const double most = *likeliest;
  if (!std::isfinite(most) || std::ranges::any_of(logits, [](double logit) { return std::isnan(logit); }))
    throw Error("the model's outputs are not finite");
  if (temperature == 0) return static_cast<std::int32_t>(likeliest - logits.begin());
  for (double& logit : logits) logit = std::exp((logit - most) / temperature);
  std::partial_sum(logits.begin(), logits.end(), logits.begin());
  const auto drawn = std::upper_bound(logits.begin(), logits.end() - 1, chance * logits.back());
  return static_cast<std::int32_t>(drawn - logits.begin());
}

}  // namespace

std::vector<std::int32_t> continuation(const Predictor& predictor, std::vector<std::int32_t> prompt, Index vocabulary,
                                       const Sampling& sampling) {
  const ModelSpec& model = predictor.preprocessing().model();
  const bool gives_probabilities = Outline(predictor.model().architecture()).gives_probabilities;
  // A causal model's answer at a step does not depend on the zeros that follow a short prompt.
  const Array context(DType::i32, model.input.batched(1));
  std::vector<std::int32_t> tokens;
  while (std::ssize(tokens) < sampling.length) {
    std::ranges::copy(prompt, context.as<std::int32_t>().begin());
    const Array outputs = predictor.outputs({.features = context}).reshaped(model.output);
    const Array last = outputs.rows(std::ssize(prompt) - 1, 1).converted(DType::f64);
    const std::span<double> logits = last.as<double>().first(vocabulary);
    if (gives_probabilities) std::ranges::transform(logits, logits.begin(), [](double p) { return std::log(p); });
    tokens.push_back(draw(logits, sampling.temperature, Random(sampling.seed).at(tokens.size()).uniform()));
    if (std::ssize(prompt) == context.size()) prompt.erase(prompt.begin());
    prompt.push_back(tokens.back());
  }
  return tokens;
}

}  // namespace yoke::detail
