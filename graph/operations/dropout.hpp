#pragma once

#include "yoke/graph/value.hpp"

namespace yoke::detail {

/// Zeroes each element with probability `p`, and divides the others by 1 - p. The mask follows from `seed`, the step
/// and the sample's place in the batch.
Value dropout(const Value& x, double p, std::uint64_t seed);

}  // namespace yoke::detail
