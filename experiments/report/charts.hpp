#pragma once

#include <cmath>
#include <string>
#include <vector>

namespace yoke::detail {

/// A value, with an error bar if `low` and `high` are given. A value that its axis cannot show leaves a gap.
struct Measure {
  double value = NAN, low = NAN, high = NAN;
};

struct Series {
  std::string name;             ///< in the legend, unless it is empty
  std::vector<Measure> points;  ///< one for each group, or each x
};

struct Axis {
  std::string label;
  bool logarithmic = false;
  bool includes_zero = true;  ///< if it is linear
};

/// Horizontal bars, so that long names stay readable: a group for each name, with a bar for each series.
struct BarChart {
  std::string title;
  Axis axis;
  std::vector<std::string> groups;
  std::vector<Series> series;
};

struct LineChart {
  std::string title;
  Axis x_axis, y_axis;
  std::vector<double> x;  ///< ascending
  std::vector<Series> series;
  double marked_x = NAN;      ///< where to draw a vertical line
  std::string mark;           ///< its label
  bool bridges_gaps = false;  ///< for series that were measured at different x
};

std::string to_svg(const BarChart& chart);
std::string to_svg(const LineChart& chart);

}  // namespace yoke::detail
