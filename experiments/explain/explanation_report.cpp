#include "yoke/experiments/explain/explanation_report.hpp"

#include <cmath>

#include <fmt/core.h>

#include "yoke/experiments/explain/gantt.hpp"
#include "yoke/experiments/explain/network_diagram.hpp"
#include "yoke/experiments/report/charts.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/schedulers/task_names.hpp"

namespace yoke::detail {
namespace {

constexpr std::pair<const char*, double TimeSplit::*> parts[] = {{"compute", &TimeSplit::compute},
                                                                 {"transfers", &TimeSplit::transfers},
                                                                 {"scheduling", &TimeSplit::scheduling},
                                                                 {"waiting", &TimeSplit::waiting}};

Measure measure_of(const StepTime& time, double divisor = 1) {
  return {time.median / divisor, time.low / divisor, time.high / divisor};
}

BarChart chart_of_arrangements(const Explanation& explanation, std::string title) {
  BarChart chart{std::move(title), {"microseconds"}};
  for (const Measurement& measurement : explanation.measurements) chart.groups.push_back(measurement.arrangement.name);
  return chart;
}

BarChart step_chart(const Explanation& explanation) {
  BarChart chart = chart_of_arrangements(explanation, "Time of a step");
  chart.series = {{"measured"}, {"lower bound"}};
  for (const Measurement& measurement : explanation.measurements) {
    chart.series[0].points.push_back(measure_of(measurement.step));
    chart.series[1].points.push_back({measurement.bound.value()});
  }
  return chart;
}

BarChart split_chart(const Explanation& explanation) {
  BarChart chart = chart_of_arrangements(explanation, "Parts of a step");
  for (const auto& [name, part] : parts) {
    Series& series = chart.series.emplace_back(Series{name});
    for (const Measurement& measurement : explanation.measurements) series.points.push_back({measurement.split.*part});
  }
  return chart;
}

LineChart race_chart(const Explanation& explanation) {
  LineChart chart{"Time of a sample, by batch", {"batch", true}, {"microseconds", true}};
  chart.series = {{explanation.measurements[0].arrangement.name}, {explanation.measurements[1].arrangement.name}};
  for (const auto& [batch, race] : explanation.races) {
    chart.x.push_back(batch);
    chart.series[0].points.push_back(measure_of(race.baseline, batch));
    chart.series[1].points.push_back(measure_of(race.challenger, batch));
  }
  return chart;
}

/// Of the tasks. Every emulated worker but the first stands for a GPU.
std::string offloaded_share_of_gpu(const Placement& placement) {
  double all = 0, on_gpu = 0;
  for (const Placement::Row& row : placement.rows) {
    if (row.task != offloaded_update) continue;
    all += static_cast<double>(row.tasks);
    if (row.device == Device::cuda || (placement.emulated && row.worker != "cpu0"))
      on_gpu += static_cast<double>(row.tasks);
  }
  return all > 0 ? fmt::format("{:.0f}% on the GPU", 100 * on_gpu / all) : "none";
}

void add_memory_rows(const Explanation& explanation, TextTable& table) {
  if (std::ranges::none_of(explanation.measurements, [](const Measurement& m) { return m.plan.memory.has_value(); }))
    return;
  const auto add = [&](const std::string& name, const auto& cell) {
    std::vector<std::string>& row = table.rows.emplace_back(1, name);
    for (const Measurement& m : explanation.measurements) row.push_back(m.plan.memory ? cell(m, *m.plan.memory) : "");
  };
  const auto time = [](double microseconds) { return std::isnan(microseconds) ? "" : format_time(microseconds); };
  add("state in the GPU", [](auto&, auto& memory) {
    return fmt::format("{} of {}", format_bytes(memory.gpu_state), format_bytes(memory.host_state));
  });
  add("calls computed twice", [](auto&, auto& memory) { return std::to_string(memory.recomputed_calls); });
  add("offloaded updates", [](auto& m, auto&) { return offloaded_share_of_gpu(m.placement); });
  add("  if all on the cores", [&](auto&, auto& memory) { return time(memory.updates_on_cores_us); });
  add("  if all on the GPU", [&](auto&, auto& memory) { return time(memory.updates_on_gpu_us); });
}

}  // namespace

std::string scope_of(const Explanation& explanation) {
  using enum Explanation::Machine;
  return fmt::format("Training steps of {} random samples. {}", explanation.batch,
                     explanation.machine == gpu     ? "This compares the CPU, the GPU and both."
                     : explanation.machine == cores ? "No GPU is in use, so this explains the cores."
                     : explanation.races.empty()    ? "The one worker is emulated."
                                                    : "The devices are emulated: the last worker stands in for a GPU.");
}

TextTable time_table(const Explanation& explanation) {
  TextTable table{{""}};
  for (const Measurement& measurement : explanation.measurements) table.heading.push_back(measurement.arrangement.name);
  const auto add = [&](const std::string& name, const std::function<std::string(const Measurement&)>& cell) {
    std::vector<std::string>& row = table.rows.emplace_back(1, name);
    std::ranges::transform(explanation.measurements, std::back_inserter(row), cell);
  };
  add("plan",
      [](const Measurement& m) { return fmt::format("{} {}", to_string(m.plan.grain), m.plan.shards_setting()); });
  add("start-up", [](const Measurement& m) { return format_time(m.startup); });
  add("median step", [](const Measurement& m) { return format_time(m.step.median); });
  add("mean step", [](const Measurement& m) { return format_time(m.mean_step); });
  for (const auto& part : parts)
    add(std::string("  ") + part.first, [&](const Measurement& m) { return format_time(m.split.*part.second); });
  add("  their sum", [](const Measurement& m) { return fmt::format("{:.1f}%", 100 * m.split.sum() / m.mean_step); });
  add("bound: critical path", [](const Measurement& m) { return format_time(m.bound.critical_path); });
  add("bound: work per worker", [](const Measurement& m) { return format_time(m.bound.work); });
  add("bound: busiest link", [](const Measurement& m) { return format_time(m.bound.transfers); });
  add("moved in a step", [](const Measurement& m) { return format_bytes(std::llround(m.bytes_per_step)); });
  add_memory_rows(explanation, table);
  add(fmt::format("{} steps, predicted", explanation.run_steps),
      [&](const Measurement& m) { return format_time(m.run_time(explanation.run_steps)); });
  return table;
}

std::string race_summary(const Explanation& explanation) {
  if (explanation.races.empty()) return "There is one worker, and so nothing to compare it with.";
  const auto winning = explanation.winning_batch();
  return fmt::format("Comparing {} with {}: {}, of the batches tried from {} to {}.",
                     explanation.measurements[1].arrangement.name, explanation.measurements[0].arrangement.name,
                     winning ? fmt::format("quicker from batch {}", *winning) : "never clearly quicker",
                     explanation.races.begin()->first, explanation.races.rbegin()->first);
}

std::string to_html(const Explanation& explanation, const Architecture& architecture, std::string_view name) {
  const Verdict verdict = judge(explanation);
  HtmlPage page(fmt::format("Where the time goes: {}", name));
  page.paragraph(scope_of(explanation)).heading(fmt::format("Verdict: {}", to_string(verdict.cause)));
  for (const std::string& finding : verdict.findings) page.paragraph(finding);
  page.notice(verdict.advice).heading("Measurements").table(time_table(explanation));
  page.figure(to_svg(step_chart(explanation)),
              "The median round; error bars reach the quickest and the slowest. The bound rests on mean times.");
  page.figure(to_svg(split_chart(explanation)), "From executed tasks, on average over the workers that ran any.");
  if (explanation.races.size() > 1) page.figure(to_svg(race_chart(explanation)), race_summary(explanation));

  page.heading("What ran where");
  for (const Measurement& measurement : explanation.measurements)
    page.figure(gantt_svg(measurement.sample, "A few steps: " + measurement.arrangement.name),
                measurement.plan.settings());
  const Measurement& used = explanation.measurements.back();
  page.figure(network_svg(architecture, used.placement, "The network: " + used.arrangement.name),
              "Each pass is coloured by the devices that ran it, in proportion to their tasks.");
  return page.str();
}

}  // namespace yoke::detail
