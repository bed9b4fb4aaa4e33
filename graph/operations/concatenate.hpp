#pragma once

#include <optional>

#include "yoke/graph/value.hpp"

namespace yoke::detail {

/// Where a value's elements lie in another, for a codelet that can read them there and so spare the copy.
struct Part {
  Value whole;
  Index offset, taken, period;  ///< it has `taken` neighbouring elements out of every `period`
  std::array<Index, Shape::max_rank> strides;

  /// All of `x`.
  static Part of(const Value& x) { return {x, 0, x.shape().size(), x.shape().size(), x.type().strides()}; }
};

/// None unless `x` is a slice, or a view of one whose axes keep even strides in what it was cut from.
std::optional<Part> as_slice(const Value& x);

}  // namespace yoke::detail
