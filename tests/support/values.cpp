#include "support/values.hpp"

#include <cmath>
#include <random>

namespace yoke::test {

Values random_values(Index count, std::uint64_t seed) {
  std::mt19937_64 bits(seed);
  Values values(count);
  for (double& value : values) value = static_cast<double>(bits() >> 40) * 0x1p-23 - 1;
  return values;
}

Values values_of(const Array& array) {
  const Array exact = array.converted(DType::f64);
  return {exact.as<double>().begin(), exact.as<double>().end()};
}

Tensor tensor_of(const Runtime& runtime, DType dtype, const Shape& shape, const Values& values) {
  return {runtime, Array(shape, values).converted(dtype)};
}

Tensor nan_tensor(const Runtime& runtime, DType dtype, const Shape& shape) {
  return tensor_of(runtime, dtype, shape, Values(shape.size(), NAN));
}

testing::AssertionResult near(const Values& actual, const Values& expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " values instead of " << expected.size();
  }
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (std::abs(actual[i] - expected[i]) <= tolerance * (1 + std::abs(expected[i]))) continue;
    return testing::AssertionFailure() << "element " << i << " of " << actual.size() << " is " << actual[i]
                                       << " instead of " << expected[i];
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult near(const Tensor& actual, const Values& expected, double tolerance) {
  return near(actual.values<double>(), expected, tolerance);
}

testing::AssertionResult near(const StateDict& actual, const StateDict& expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " tensors instead of " << expected.size();
  }
  for (const auto& [name, values] : expected) {
    if (!actual.contains(name) || actual.at(name).shape() != values.shape()) {
      return testing::AssertionFailure() << "no " << name << " of shape " << to_string(values.shape());
    }
    testing::AssertionResult result = near(values_of(actual.at(name)), values_of(values), tolerance);
    if (!result) return result << " in " << name;
  }
  return testing::AssertionSuccess();
}

}  // namespace yoke::test
