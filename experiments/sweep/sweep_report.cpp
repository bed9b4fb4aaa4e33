#include "yoke/experiments/sweep/sweep_report.hpp"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "yoke/data/output_file.hpp"
#include "yoke/experiments/explain/gantt.hpp"
#include "yoke/experiments/explain/network_diagram.hpp"
#include "yoke/experiments/explain/trace_reader.hpp"
#include "yoke/experiments/sweep/sweep_charts.hpp"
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

std::vector<SweepFigure> pictures(const Sweep& sweep, std::size_t model, const TracedRun& traced) {
  const auto [timeline, placement] = read_last_steps(traced.trace);
  const Architecture architecture = read_model_file(sweep.folder / sweep.models[model]);
  return {{fmt::format("model-{}-gantt", model + 1), gantt_svg(timeline, "A few steps"),
           "From a separate, untimed run of the fastest configuration: " +
               sweep.describe(sweep.configurations[traced.configuration])},
          {fmt::format("model-{}-network", model + 1), network_svg(architecture, placement, "Where each pass ran"),
           "The same steps, by layer."}};
}

std::string latex_table(const SweepResults& results) {
  Names caption = caveats(results);
  caption.insert(caption.begin(),
                 results.sweep.name + ": time per training step, as the median and the range of the runs.");
  return fmt::format("\\begin{{table}}\n\\centering\n\\caption{{{}}}\n{}\\end{{table}}\n",
                     escape_latex(join(caption, " ")), to_latex(step_times(results)));
}

}  // namespace

void write_report(const SweepResults& results, const std::vector<TracedRun>& traces, const fs::path& folder) {
  const Sweep& sweep = results.sweep;
  io::write_file(folder / "table.tex", {latex_table(results)});

  HtmlPage page("Sweep: " + sweep.name);
  page.paragraph(sweep.is_simulated ? "Every run is a process of its own. Times are virtual, and repeat exactly."
                                    : "Every run is a process of its own and starts from the same calibrated models. "
                                      "Charts show the median of the "
                                      "repeats, and their error bars reach from the least to the greatest.");
  for (const std::string& caveat : caveats(results)) page.notice(caveat);
  fs::create_directories(folder / "figures");
  const auto add = [&](const SweepFigure& figure) {
    io::write_file(folder / "figures" / (figure.name + ".svg"), {figure.svg});
    page.figure(figure.svg, figure.caption);
  };
  for (std::size_t model = 0; model < sweep.models.size(); ++model) {
    page.heading(sweep.models[model]);
    std::ranges::for_each(comparison_charts(results, model), add);
    for (const TracedRun& traced : traces) {
      if (sweep.configurations[traced.configuration].model != sweep.models[model]) continue;
      try {
        std::ranges::for_each(pictures(sweep, model, traced), add);
      } catch (const InputError& error) {
        page.paragraph(fmt::format("The traced run cannot be drawn: {}", error.what()));
      }
    }
  }
  page.heading("All configurations").table(summary(results));
  if (const TextTable failed = failures(results); !failed.rows.empty()) page.heading("Failed runs").table(failed);
  page.heading("Conditions").table(conditions(results));
  io::write_file(folder / "report.html", {page.str()});
}

}  // namespace yoke::detail
