#pragma once

#include "yoke/graph/ops.hpp"

namespace yoke::detail {

/// Sums `x` along the axes that broadcasting added to `shape`, and with `over_batch` over a shard's samples too.
Value sum_to(const Value& x, const Shape& shape, bool over_batch);

}  // namespace yoke::detail
