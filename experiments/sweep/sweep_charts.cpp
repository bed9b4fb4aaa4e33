#include "yoke/experiments/sweep/sweep_charts.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

using Factor = Sweep::Factor;
using Names = std::vector<std::string>;

constexpr std::size_t most_colours = 8, most_lines = 16;

/// One model's results, with a column for each value of one key and a row for each combination of the other keys.
struct Grid {
  Grid(const SweepResults& results, const std::string& model, const Factor& across, const std::string& figure) {
    const Sweep& sweep = results.sweep;
    std::map<Names, std::size_t> row_of;
    for (std::size_t i = 0; i < sweep.configurations.size(); ++i) {
      const auto& [its_model, varied] = sweep.configurations[i];
      if (its_model != model) continue;
      Names others;
      for (const auto& [key, values] : sweep.vary) {
        if (key != across.key && values.size() > 1) others.push_back(label(key, varied.at(key)));
      }
      const auto [row, is_new] = row_of.try_emplace(others, rows.size());
      if (is_new) rows.push_back({join(others, ", "), std::vector<Measure>(across.values.size())});
      const auto column =
          across.key.empty() ? 0 : std::ranges::find(across.values, varied.at(across.key)) - across.values.begin();
      const Measure& point = rows[row->second].points[column] = results.measure(i, figure);
      least = std::fmin(least, point.value);
      most = std::fmax(most, point.value);
      for (const RunRow& run : results.successes(i)) emulated = emulated || was_emulated(run);
    }
    title = std::filesystem::path(model).filename().string() + (results.sweep.is_simulated ? " (simulated)"
                                                                : emulated                 ? " (emulated devices)"
                                                                                           : "");
  }

  static std::string label(const std::string& key, const std::string& value) {
    constexpr std::string_view prefix = "STARPU_";
    return describe_setting(key.substr(key.starts_with(prefix) ? prefix.size() : 0), value);
  }

  /// Past this, the shortest bars could not be compared on a linear axis.
  bool is_wide() const { return most > 30 * least; }

  std::vector<Series> rows;
  std::string title;
  double least = NAN, most = NAN;
  bool emulated = false;
};

std::string bars(const SweepResults& results, const std::string& model) {
  Factor coloured{"", {""}};  // the last key whose values can each have a colour
  for (const Factor& factor : results.sweep.vary) {
    if (factor.values.size() > 1 && factor.values.size() <= most_colours) coloured = factor;
  }
  const Grid grid(results, model, coloured, "step_us");
  BarChart chart{grid.title, {"µs per step", grid.is_wide()}};
  for (const std::string& value : coloured.values)
    chart.series.push_back({coloured.key.empty() ? "" : Grid::label(coloured.key, value)});
  for (const Series& row : grid.rows) {
    chart.groups.push_back(row.name);
    for (std::size_t i = 0; i < row.points.size(); ++i) chart.series[i].points.push_back(row.points[i]);
  }
  return to_svg(chart);
}

std::optional<std::string> lines(const SweepResults& results, const std::string& model, Factor across) {
  const auto number = [](const std::string& text) { return parse_number<double>(text).value_or(NAN); };
  const auto is_number = [&](const std::string& text) { return std::isfinite(number(text)); };
  if (across.values.size() < 3 || !std::ranges::all_of(across.values, is_number)) return std::nullopt;
  std::ranges::sort(across.values, {}, number);
  const Grid grid(results, model, across, "samples_per_s");
  if (grid.rows.size() > most_lines || std::isnan(grid.most)) return std::nullopt;
  LineChart chart{grid.title, {across.key}, {"samples per second", grid.is_wide()}, {}, grid.rows};
  std::ranges::transform(across.values, std::back_inserter(chart.x), number);
  chart.x_axis.logarithmic = chart.x.front() > 0 && chart.x.back() >= 8 * chart.x.front();
  return to_svg(chart);
}

}  // namespace

std::vector<SweepFigure> comparison_charts(const SweepResults& results, std::size_t model) {
  const Sweep& sweep = results.sweep;
  std::vector<SweepFigure> figures{{fmt::format("model-{}-step-time", model + 1), bars(results, sweep.models[model]),
                                    "Time per step; shorter is better."}};
  for (std::size_t i = 0; i < sweep.vary.size(); ++i) {
    if (const auto svg = lines(results, sweep.models[model], sweep.vary[i])) {
      figures.push_back({fmt::format("model-{}-speed-by-key-{}", model + 1, i + 1), *svg,
                         fmt::format("Speed against {}; higher is better.", sweep.vary[i].key)});
    }
  }
  return figures;
}

}  // namespace yoke::detail
