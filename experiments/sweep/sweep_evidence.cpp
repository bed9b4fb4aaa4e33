#include "yoke/experiments/sweep/sweep_evidence.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace yoke::detail {
namespace {

constexpr double wide_spread = 0.1;
constexpr int enough_repeats = 3;
constexpr std::size_t most_tasks = 8;

std::string range_of(const Measure& time) { return format_number(time.low) + " to " + format_number(time.high); }

}  // namespace

TextTable unsafe_comparisons(const SweepResults& results) {
  const Sweep& sweep = results.sweep;
  TextTable table{{"configuration", "against", "its µs", "the other's µs"}, {}, 2};
  if (sweep.is_simulated || sweep.repeats == 1) return table;
  std::map<std::pair<std::string, RunSettings>, Measure> times;
  for (std::size_t i = 0; i < sweep.configurations.size(); ++i)
    times[{sweep.configurations[i].model, sweep.configurations[i].varied}] = results.measure(i, "step_us");

  for (const Configuration& configuration : sweep.configurations) {
    const Measure& time = times.at({configuration.model, configuration.varied});
    for (const auto& [key, values] : sweep.vary) {
      RunSettings changed = configuration.varied;
      for (auto value = std::ranges::find(values, changed[key]) + 1; value < values.end(); ++value) {
        changed[key] = *value;
        const auto other = times.find({configuration.model, changed});
        if (other == times.end() || !(time.low <= other->second.high && other->second.low <= time.high)) continue;
        table.rows.push_back(
            {sweep.describe(configuration), describe_setting(key, *value), range_of(time), range_of(other->second)});
      }
    }
  }
  return table;
}

std::vector<std::string> noise_warnings(const SweepResults& results) {
  const Sweep& sweep = results.sweep;
  if (sweep.is_simulated) return {};
  std::vector<std::string> warnings;
  if (sweep.repeats < enough_repeats)
    warnings.push_back(fmt::format("With fewer than {} repeats, the noise is not known.", enough_repeats));

  std::vector<std::size_t> noisy;
  const auto spread = [&](std::size_t index) { return spread_of(results.measure(index, "step_us")); };
  for (std::size_t i = 0; i < sweep.configurations.size(); ++i) {
    if (spread(i) > wide_spread) noisy.push_back(i);
  }
  if (!noisy.empty()) {
    const std::size_t worst = std::ranges::max(noisy, {}, spread);
    warnings.push_back(
        fmt::format("The repeats of {} of {} configurations spread over more than {:.0f}% of their median. The widest "
                    "is {}, from {} µs.",
                    noisy.size(), sweep.configurations.size(), 100 * wide_spread,
                    sweep.describe(sweep.configurations[worst]), range_of(results.measure(worst, "step_us"))));
  }
  if (const std::size_t pairs = unsafe_comparisons(results).rows.size(); pairs > 0) {
    warnings.push_back(fmt::format(
        "In {} of the comparisons that change one setting, the repeats overlap, so neither side can be called faster.",
        pairs));
  }
  return warnings;
}

PredictionCheck check_predictions(const Timeline& timeline) {
  struct Totals {
    std::string task, place;
    double runs = 0, predicted = 0, measured = 0;
  };
  std::map<std::pair<std::string, unsigned>, Totals> by_task_and_memory;
  double measured = 0, wrong = 0;
  for (const TaskEvent& task : timeline.tasks) {
    const auto prediction = std::ranges::find(task.predicted, task.worker, &std::pair<int, double>::first);
    if (prediction == task.predicted.end() || std::isnan(prediction->second)) continue;
    const Worker& worker = timeline.workers[task.worker];
    const double time = task.end - task.start;
    Totals& totals = by_task_and_memory[{task.name, worker.memory_node}];
    totals = {task.name, worker.memory_node == 0 ? "cores" : worker.name, totals.runs + task.steps,
              totals.predicted + prediction->second, totals.measured + time};
    measured += time;
    wrong += std::abs(prediction->second - time);
  }

  std::vector<Totals> heaviest;
  heaviest.reserve(by_task_and_memory.size());
  for (const auto& [key, totals] : by_task_and_memory) heaviest.push_back(totals);
  std::ranges::stable_sort(heaviest, std::greater{}, &Totals::measured);
  heaviest.resize(std::min(heaviest.size(), most_tasks));
  PredictionCheck check{{{"task", "on", "predicted (µs)", "measured (µs)", "share of all time (%)"}, {}, 2},
                        measured > 0 ? wrong / measured : NAN};
  for (const Totals& row : heaviest) {
    check.table.rows.push_back({row.task, row.place, format_number(row.predicted / row.runs),
                                format_number(row.measured / row.runs), format_number(100 * row.measured / measured)});
  }
  return check;
}

}  // namespace yoke::detail
