#pragma once

#include <span>
#include <string_view>

#include "yoke/codelets/elementwise/expression.hpp"
#include "yoke/runtime/codelet.hpp"

namespace yoke::detail {

inline constexpr int most_elementwise_inputs = 8;

/// A tensor as an input of an elementwise call: element (i, j, ...) of the output reads its element
/// offset + i * strides[0] + j * strides[1] + ... A stride of zero broadcasts.
struct Strided {
  Tensor tensor;
  std::array<Index, Shape::max_rank> strides{};
  Index offset = 0;
};

/// A call that fills `y` with an expression of `inputs`, which may be none. Each tensor may have any type. The
/// arithmetic is in f64 if one of them holds f64, i32 or i64, and otherwise in f32. An input may be `y` itself, read in
/// the same order. Reports show `name` as the codelet's.
Call elementwise_call(std::string_view name, const Expression& expression, std::span<const Strided> inputs,
                      const Tensor& y);

}  // namespace yoke::detail
