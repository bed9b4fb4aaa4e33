#pragma once

#include "yoke/graph/graph.hpp"

namespace yoke::detail {

/// Has the positions checked before each step, if they follow from its batch alone.
void require_in_range(PositionRange range);
/// As i32, with -1 for one that is no whole number.
Value as_positions(const Value& positions);

/// `ops::take` and `ops::gather` without that check.
Value take_unchecked(const Value& x, int axis, const Value& positions);
Value gather_unchecked(const Value& x, int axis, const Value& positions);

}  // namespace yoke::detail
