#pragma once

#include <functional>

#include "yoke/data/dataset.hpp"

namespace yoke::detail::io {

/// Calls `visit` with consecutive parts of the data, each in memory: all at once, unless it is streamed.
void for_each_block(const Dataset& data, const std::function<void(const Dataset&)>& visit);

struct Statistics {
  double mean;
  double std;  ///< 1 for a feature that is constant but for rounding
  double least, most;
};

/// Of each feature, over the valid steps of all samples. A sample's value i belongs to feature i / `run` % `features`.
std::vector<Statistics> statistics_of(const Dataset& data, Index features, Index run);
/// Of all values together.
Statistics statistics_of(const Dataset& data);

}  // namespace yoke::detail::io
