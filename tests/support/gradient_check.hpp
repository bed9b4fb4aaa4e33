#pragma once

#include "support/values.hpp"

namespace yoke::test {

struct GradientCase {
  Shape input;
  std::vector<Layer> layers;
  Index samples = 3;
  std::vector<std::int32_t> lengths;  ///< for ragged sequences
};

/// Runs the layers in training mode with random weights, at both grains. In f64 the gradients of the input and of every
/// parameter must match central differences, and in f32 the outputs and gradients must match those in f64.
testing::AssertionResult gradients_match(const Runtime& runtime, const GradientCase& test);

}  // namespace yoke::test
