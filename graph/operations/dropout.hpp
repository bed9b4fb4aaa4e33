#pragma once

#include "yoke/graph/value.hpp"

// Random numbers follow from a `seed`, the step, the sample's place in the batch and the element's place in memory.
namespace yoke::detail {

/// Throws InputError unless `p` is a probability.
void require_chance(std::string_view option, double p);
/// Zeroes each element with probability `p`, and divides the others by 1 - p.
Value dropout(const Value& x, double p, std::uint64_t seed);
/// Numbers from [0, 1), which each sample draws for itself unless they are `Batching::shared`.
Value uniform(Graph& graph, const Shape& shape, Batching batching, std::uint64_t seed);

}  // namespace yoke::detail
