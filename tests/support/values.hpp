#pragma once

#include <gtest/gtest.h>

#include "yoke/layers/model.hpp"

namespace yoke::test {

using Values = std::vector<double>;

/// Uniform in [-1, 1), and exact in f32, so that both types start from the same numbers.
Values random_values(Index count, std::uint64_t seed);
Values values_of(const Array& array);

Tensor tensor_of(const Runtime& runtime, DType dtype, const Shape& shape, const Values& values);
/// An output whose unwritten elements will show.
Tensor nan_tensor(const Runtime& runtime, DType dtype, const Shape& shape);

/// |a - b| <= tolerance * (1 + |b|) for every element; NaN never passes.
testing::AssertionResult near(const Values& actual, const Values& expected, double tolerance);
testing::AssertionResult near(const Tensor& actual, const Values& expected, double tolerance);
testing::AssertionResult near(const StateDict& actual, const StateDict& expected, double tolerance);

/// What a single operation may differ by from its exact result.
template <class T>
inline constexpr double rounding = std::is_same_v<T, double> ? 1e-12 : 3e-5;

/// Calls `check(float{})` and `check(double{})`.
template <class Check>
void for_each_type(const Check& check) {
  const auto traced = [&]<class T>(T zero) {
    SCOPED_TRACE(to_string(dtype_of<T>));
    check(zero);
  };
  traced(float{});
  traced(double{});
}

}  // namespace yoke::test
