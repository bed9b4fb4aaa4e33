// Turns {"title", "axis", "series": {NAME: {GROUP: VALUE}}} on its input into an SVG bar chart on its output. With an
// "x_axis", the groups are numbers along it, and the chart has lines.

#include <algorithm>
#include <iostream>

#include <nlohmann/json.hpp>
#include <yoke/yoke.hpp>

#include "yoke/experiments/report/charts.hpp"

int main() {
  using namespace yoke::detail;
  return yoke::exit_status_of([] {
    const auto given = nlohmann::ordered_json::parse(std::cin);
    std::vector<std::string> groups;
    for (const auto& values : given.at("series")) {
      for (const auto& [group, value] : values.items()) {
        if (!std::ranges::count(groups, group)) groups.push_back(group);
      }
    }
    const auto number = [](const std::string& group) { return std::stod(group); };
    if (given.contains("x_axis")) std::ranges::sort(groups, {}, number);

    std::vector<Series> all;
    for (const auto& [name, values] : given.at("series").items()) {
      Series& series = all.emplace_back(name);
      for (const std::string& group : groups) series.points.push_back({values.value(group, double{NAN})});
    }
    const std::string title = given.at("title");
    const Axis axis{given.at("axis")}, x_axis{given.value("x_axis", "")};
    if (!given.contains("x_axis")) {
      std::cout << to_svg(BarChart{title, axis, groups, all});
      return;
    }
    LineChart chart{title, x_axis, axis, {}, all};
    std::ranges::transform(groups, std::back_inserter(chart.x), number);
    chart.bridges_gaps = true;
    std::cout << to_svg(chart);
  });
}
