#pragma once

#include <algorithm>
#include <vector>

#include "yoke/experiments/report/charts.hpp"

namespace yoke::detail {

/// The median, between the least and the greatest value. NaN if there are none.
inline Measure median_and_range(std::vector<double> values) {
  if (values.empty()) return {};
  std::ranges::sort(values);
  return {(values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2, values.front(), values.back()};
}

}  // namespace yoke::detail
