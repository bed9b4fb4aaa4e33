#include "yoke/experiments/sweep/sweep_results.hpp"

#include "yoke/experiments/report/statistics.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {

double number_in(const RunRow& row, const std::string& column) {
  return row.contains(column) ? parse_number<double>(row.at(column)).value_or(NAN) : NAN;
}

std::vector<RunRow> SweepResults::successes(std::size_t configuration) const {
  std::vector<RunRow> found;
  for (std::size_t run = configuration; run < rows.size(); run += sweep.configurations.size()) {
    if (rows[run] && succeeded(*rows[run])) found.push_back(*rows[run]);
  }
  return found;
}

Measure SweepResults::measure(std::size_t configuration, const std::string& column) const {
  std::vector<double> values;
  for (const RunRow& row : successes(configuration)) {
    if (const double value = number_in(row, column); std::isfinite(value)) values.push_back(value);
  }
  return median_and_range(values);
}

std::vector<std::size_t> SweepResults::fastest_of_each_model() const {
  std::vector<std::size_t> fastest;
  for (const std::string& model : sweep.models) {
    std::optional<std::size_t> best;
    double most = 0;
    for (std::size_t i = 0; i < sweep.configurations.size(); ++i) {
      if (sweep.configurations[i].model != model) continue;
      if (const double speed = measure(i, "samples_per_s").value; speed > most) best = i, most = speed;
    }
    if (best) fastest.push_back(*best);
  }
  return fastest;
}

TextTable SweepResults::table() const {
  TextTable table;
  for (const Sweep::Factor& factor : sweep.vary) table.heading.push_back(factor.key);
  table.heading.insert(table.heading.end(), {"model", "repeat"});
  table.heading.insert(table.heading.end(), result_columns().begin(), result_columns().end());
  for (std::size_t run = 0; run < rows.size(); ++run) {
    if (!rows[run]) continue;
    RunRow row = configuration_of(run).varied;
    row.insert(rows[run]->begin(), rows[run]->end());
    row["model"] = configuration_of(run).model;
    row["repeat"] = std::to_string(run / sweep.configurations.size());
    auto& cells = table.rows.emplace_back();
    for (const std::string& column : table.heading) cells.push_back(row[column]);
  }
  return table;
}

}  // namespace yoke::detail
