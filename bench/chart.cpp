// Turns {"title", "axis", "series": {NAME: {GROUP: VALUE}}} on its input into an SVG bar chart on its output.

#include <algorithm>
#include <iostream>

#include <nlohmann/json.hpp>
#include <yoke/yoke.hpp>

#include "yoke/experiments/report/charts.hpp"

int main() {
  return yoke::exit_status_of([] {
    const auto given = nlohmann::ordered_json::parse(std::cin);
    yoke::detail::BarChart chart{given.at("title"), {given.at("axis")}};
    for (const auto& values : given.at("series")) {
      for (const auto& [group, value] : values.items()) {
        if (!std::ranges::count(chart.groups, group)) chart.groups.push_back(group);
      }
    }
    for (const auto& [name, values] : given.at("series").items()) {
      yoke::detail::Series& series = chart.series.emplace_back(name);
      for (const std::string& group : chart.groups) series.points.push_back({values.value(group, double{NAN})});
    }
    std::cout << to_svg(chart);
  });
}
