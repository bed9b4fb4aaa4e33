#pragma once

#include <cstdint>
#include <vector>

#include "yoke/training/predictor.hpp"

namespace yoke::detail {

struct Sampling {
  Index length = 200;
  double temperature = 1;  ///< divides the logits; 0 always takes the likeliest token
  std::uint64_t seed = 0;
};

/// Draws the tokens that follow `prompt`, one at a time and from those below `vocabulary`. The model must be one that
/// `predicts_tokens`, and `prompt` must have from one token to as many as it has steps.
std::vector<std::int32_t> continuation(const Predictor& predictor, std::vector<std::int32_t> prompt, Index vocabulary,
                                       const Sampling& sampling);

}  // namespace yoke::detail
