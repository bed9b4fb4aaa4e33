#include "yoke/experiments/sweep/sweep_report.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "yoke/data/output_file.hpp"
#include "yoke/experiments/explain/gantt.hpp"
#include "yoke/experiments/explain/lower_bound.hpp"
#include "yoke/experiments/explain/network_diagram.hpp"
#include "yoke/experiments/explain/trace_reader.hpp"
#include "yoke/experiments/sweep/sweep_charts.hpp"
#include "yoke/experiments/sweep/sweep_evidence.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// The different values that finished runs have in a column.
std::string distinct(const SweepResults& results, const std::string& column) {
  std::set<std::string> values;
  for (const auto& row : results.rows) {
    if (row && row->contains(column) && !row->at(column).empty()) values.insert(row->at(column));
  }
  return join(Names(values.begin(), values.end()), "; ");
}

/// What a reader must know before believing the numbers.
Names caveats(const SweepResults& results) {
  std::size_t missing = 0, failed = 0, emulated = 0, crowded = 0, cold = 0;
  for (const auto& row : results.rows) {
    if (!row || !succeeded(*row)) {
      ++(row ? failed : missing);
      continue;
    }
    emulated += was_emulated(*row);
    crowded += number_in(*row, "ncpu") + number_in(*row, "ncuda") > number_in(*row, "cores");
    cold += number_in(*row, "epochs_run") == 1;
  }
  Names notes;
  const auto note = [&](std::size_t count, std::string_view what) {
    if (count > 0) notes.push_back(fmt::format("{} of {} runs {}.", count, results.rows.size(), what));
  };
  note(emulated, "used emulated devices, so their times are not those of real hardware");
  if (results.sweep.is_simulated)
    notes.emplace_back("All runs are simulated on described machines, so their times are not those of real hardware.");
  note(missing, "are still to do");
  note(failed, "failed, and are left out of the medians");
  note(crowded, "had more workers than cores");
  note(cold, "had only one epoch, so their times include warming up");
  std::ranges::move(noise_warnings(results), std::back_inserter(notes));
  return notes;
}

/// A row for each configuration, with the median and the range of its time per step.
TextTable step_times(const SweepResults& results) {
  const Sweep& sweep = results.sweep;
  TextTable table{{"model"}, {}, 1 + sweep.vary.size()};
  for (const Sweep::Factor& factor : sweep.vary) table.heading.push_back(factor.key);
  table.heading.insert(table.heading.end(), {"runs", "median (µs)", "min", "max"});
  for (std::size_t i = 0; i < sweep.configurations.size(); ++i) {
    const auto& [model, varied] = sweep.configurations[i];
    const std::vector<RunRow> runs = results.successes(i);
    Names& cells = table.rows.emplace_back(Names{model + (runs.empty() ? "" : mark_of(runs[0]))});
    for (const auto& [key, values] : sweep.vary) cells.push_back(varied.at(key).empty() ? "unset" : varied.at(key));
    const auto [median, least, most] = results.measure(i, "step_us");
    cells.insert(cells.end(), {fmt::format("{}/{}", runs.size(), sweep.repeats), format_number(median),
                               format_number(least), format_number(most)});
  }
  return table;
}

/// `step_times`, with the medians of the other figures that any run has.
TextTable summary(const SweepResults& results) {
  constexpr struct {
    const char *column, *heading;
    double scale = 1;
  } figures[] = {{"cpu_utilisation", "CPU busy (%)", 100},
                 {"cuda_utilisation", "GPU busy (%)", 100},
                 {"bytes_moved", "moved (MB)", 1e-6},
                 {"final_loss", "final loss"},
                 {"cpu_energy_j", "CPU (J)"},
                 {"gpu_energy_j", "GPU (J)"}};
  TextTable table = step_times(results);
  if (results.sweep.repeats > 1) {
    table.heading.emplace_back("spread (%)");
    for (std::size_t i = 0; i < table.rows.size(); ++i)
      table.rows[i].push_back(format_number(100 * spread_of(results.measure(i, "step_us"))));
  }
  for (const auto& [column, heading, scale] : figures) {
    if (distinct(results, column).empty()) continue;
    table.heading.emplace_back(heading);
    for (std::size_t i = 0; i < table.rows.size(); ++i)
      table.rows[i].push_back(format_number(results.measure(i, column).value * scale));
  }
  return table;
}

TextTable failures(const SweepResults& results) {
  TextTable table{{"run", "configuration", "reason"}, {}, 3};
  for (std::size_t run = 0; run < results.rows.size(); ++run) {
    if (const auto& row = results.rows[run]; row && !succeeded(*row))
      table.rows.push_back(
          {std::to_string(run + 1), results.sweep.describe(results.configuration_of(run)), row->at("status")});
  }
  return table;
}

TextTable conditions(const SweepResults& results) {
  TextTable table{.text_columns = 2};
  for (const char* column : {"version", "host", "cpu", "cores", "gpu"}) {
    if (std::string values = distinct(results, column); !values.empty()) table.rows.push_back({column, values});
  }
  if (!results.sweep.program.empty()) table.rows.push_back({"program", results.sweep.program.filename()});
  for (const auto& [key, value] : results.sweep.fixed) table.rows.push_back({key, value.empty() ? "unset" : value});
  return table;
}

std::string latex_table(const SweepResults& results) {
  Names caption = caveats(results);
  caption.insert(caption.begin(),
                 results.sweep.name + ": time per training step, as the median and the range of the runs.");
  return fmt::format("\\begin{{table}}\n\\centering\n\\caption{{{}}}\n{}\\end{{table}}\n",
                     escape_latex(join(caption, " ")), to_latex(step_times(results)));
}

/// What a configuration's trace shows.
struct TraceSummary {
  LowerBound bound;
  PredictionCheck predictions;
  std::string gantt_file, gantt, network, error;  ///< `gantt` is empty if the page has no room for it
};

class Report {
 public:
  Report(const SweepResults& results, fs::path folder) : results_(results), folder_(std::move(folder)) {
    fs::create_directories(folder_ / "figures");
  }

  void read(const TracedRun& traced) {
    TraceSummary& summary = traces_[traced.configuration];
    try {
      const auto [timeline, placement] = read_last_steps(traced.trace);
      Configuration configuration = sweep_.configurations[traced.configuration];
      configuration.model = fs::path(configuration.model).filename();
      const std::string title = sweep_.describe(configuration) + (sweep_.is_simulated ? " (simulated)" : "");
      summary = {lower_bound(timeline), check_predictions(timeline),
                 fmt::format("figures/configuration-{}-gantt.svg", traced.configuration + 1),
                 gantt_svg(timeline, title)};
      io::write_file(folder_ / summary.gantt_file, {summary.gantt});
      gantt_bytes_ += summary.gantt.size();
      if (gantt_bytes_ > most_gantt_bytes) summary.gantt = std::string();
      if (std::ranges::count(fastest_, traced.configuration) == 0) return;
      const fs::path model = sweep_.folder / sweep_.configurations[traced.configuration].model;
      summary.network = network_svg(read_model_file(model), placement, "Where each pass ran");
    } catch (const InputError& error) {
      summary.error = error.what();
    }
  }

  void write() {
    page_.paragraph(sweep_.is_simulated
                        ? "Every run is a process of its own. Times are virtual, and repeat exactly."
                        : "Every run is a process of its own and starts from the same calibrated models. Charts show "
                          "the median of the repeats, and their error bars reach from the least to the greatest.");
    for (const std::string& caveat : caveats(results_)) page_.notice(caveat);
    for (std::size_t model = 0; model < sweep_.models.size(); ++model) add_model(model);
    page_.heading("All configurations").table(summary(results_));
    if (const TextTable unsafe = unsafe_comparisons(results_); !unsafe.rows.empty())
      page_.heading("Comparisons that noise makes unsafe").table(unsafe);
    if (const TextTable failed = failures(results_); !failed.rows.empty()) page_.heading("Failed runs").table(failed);
    if (!traces_.empty()) add_bounds();
    page_.heading("Conditions").table(conditions(results_));
    for (const auto& [configuration, trace] : traces_) add_trace(configuration, trace);
    io::write_file(folder_ / "report.html", {page_.str()});
  }

 private:
  /// A browser takes long over more.
  static constexpr std::size_t most_gantt_bytes = 10 << 20;

  void add_model(std::size_t model) {
    page_.heading(sweep_.models[model]);
    std::vector<SweepFigure> figures = comparison_charts(results_, model);
    for (const auto& [index, trace] : traces_) {
      const Configuration& configuration = sweep_.configurations[index];
      if (configuration.model != sweep_.models[model] || trace.network.empty()) continue;
      figures.push_back({fmt::format("model-{}-network", model + 1), trace.network,
                         "The fastest configuration, by layer: " + sweep_.describe(configuration)});
    }
    for (const auto& [name, svg, caption] : figures) {
      io::write_file(folder_ / "figures" / (name + ".svg"), {svg});
      page_.figure(svg, caption);
    }
  }

  void add_bounds() {
    TextTable table{{"", "configuration", "step (µs)", "critical path", "work", "busiest link", "step / bound"}, {}, 2};
    for (const auto& [index, trace] : traces_) {
      if (trace.gantt_file.empty()) continue;
      const double step = results_.measure(index, "step_us").value;
      table.rows.push_back({std::to_string(index + 1), sweep_.describe(sweep_.configurations[index]),
                            format_number(step), format_number(trace.bound.critical_path),
                            format_number(trace.bound.work), format_number(trace.bound.transfers),
                            format_number(step / trace.bound.value())});
    }
    page_.heading("Lower bounds")
        .paragraph(
            "No schedule of a step's tasks beats their critical path, or their work shared among all workers; the last "
            "column compares the step with the larger of the two. The busiest link's time bounds only a schedule that "
            "makes the same copies.")
        .table(table);
  }

  void add_trace(std::size_t index, const TraceSummary& trace) {
    page_.heading(fmt::format("{}. {}", index + 1, sweep_.describe(sweep_.configurations[index])));
    if (!trace.error.empty()) page_.paragraph("The traced run cannot be drawn: " + trace.error);
    if (!trace.gantt.empty()) {
      page_.figure(trace.gantt,
                   fmt::format("{}A stripe under a task has the colour of its shard. A line comes from the "
                               "last task that it waited for, if that ran on another worker.",
                               sweep_.is_simulated ? "" : "From a separate, untimed run. "));
    } else if (!trace.gantt_file.empty()) {
      page_.paragraph(fmt::format("Its Gantt chart is {}.", trace.gantt_file));
    }
    // A simulated task takes exactly its predicted time.
    if (sweep_.is_simulated || std::isnan(trace.predictions.error)) return;
    page_
        .paragraph(
            fmt::format("The predictions missed the tasks' times by {:.0f}% in all.", 100 * trace.predictions.error))
        .table(trace.predictions.table);
  }

  const SweepResults& results_;
  const Sweep& sweep_ = results_.sweep;
  const std::vector<std::size_t> fastest_ = results_.fastest_of_each_model();
  fs::path folder_;
  HtmlPage page_{"Sweep: " + sweep_.name};
  std::map<std::size_t, TraceSummary> traces_;  // by configuration
  std::size_t gantt_bytes_ = 0;
};

}  // namespace

void write_report(const SweepResults& results, const std::vector<TracedRun>& traces, const fs::path& folder) {
  io::write_file(folder / "table.tex", {latex_table(results)});
  Report report(results, folder);
  for (const TracedRun& traced : traces) report.read(traced);
  report.write();
}

}  // namespace yoke::detail
