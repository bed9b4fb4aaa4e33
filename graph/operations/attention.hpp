#pragma once

#include "yoke/graph/value.hpp"

namespace yoke::detail {

/// `ops::rotary` with any angles. `turns` is [steps, 2, pairs], with the cosines and then the sines, and is not
/// trained.
Value rotate(const Value& x, const Value& turns, bool interleaved);

}  // namespace yoke::detail
