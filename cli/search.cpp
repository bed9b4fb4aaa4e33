#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "command.hpp"
#include "progress_bar.hpp"
#include "signals.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/experiments/report/training_report.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/training/search_job.hpp"

namespace yoke::cli {
namespace {

using detail::io::count_of;

using Row = std::vector<std::string>;

/// Reads "lr=0.1,0.01".
GridAxis parse_grid_axis(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size())
    throw InputError(fmt::format("--grid takes a flag and its values, such as lr=0.1,0.01, not '{}'", text));
  return {text.substr(0, equals), detail::split(text.substr(equals + 1), ',')};
}

SearchJob job_of(Arguments arguments) {
  SearchJob job{.model_file = arguments.operands[0],
                .out = arguments.take("out").value_or(""),
                .overwrite = arguments.take("overwrite").has_value()};
  for (const std::string& axis : arguments.lists["grid"]) job.grid.push_back(parse_grid_axis(axis));
  job.flags = arguments.flags;
  return job;
}

std::string name_of(Trial::Status status) {
  return Row{"finished", "stopped", "diverged", "failed"}.at(static_cast<std::size_t>(status));
}

/// Leaves out the columns that no trial fills.
std::vector<std::string> table_of(const SearchJob& job, const SearchReport& report) {
  std::vector<Row> rows{{"rank"}};
  for (const GridAxis& axis : job.grid) rows[0].push_back(axis.flag);
  const detail::Metric metric = detail::parse_flags(job.flags).choice.of_epochs();
  const bool has_own_column = metric != detail::Metric::loss && metric != detail::Metric::accuracy;
  rows[0].insert(rows[0].end(),
                 {report.ranked_by, "validation accuracy", "validation loss", "accuracy", "loss", "best epoch"});
  const auto percent = detail::format_percent;
  const auto number = [](double value) { return std::isnan(value) ? "" : fmt::format("{:#.4g}", value); };
  for (const Trial& trial : report.trials) {
    Row row{trial.status == Trial::Status::finished ? std::to_string(rows.size()) : name_of(trial.status)};
    for (const GridAxis& axis : job.grid) row.push_back(trial.settings.at(axis.flag));
    const Scores held_out = trial.validation.value_or(Scores());
    row.insert(row.end(), {has_own_column ? number(detail::value_of(metric, held_out)) : "", percent(held_out.accuracy),
                           number(held_out.loss), percent(trial.accuracy), number(trial.loss),
                           trial.best_epoch ? std::to_string(*trial.best_epoch + 1) : ""});
    rows.push_back(row);
  }
  for (std::size_t column = rows[0].size(); column-- > 0;) {
    if (std::any_of(rows.begin() + 1, rows.end(), [&](const Row& row) { return !row[column].empty(); })) continue;
    for (Row& row : rows) row.erase(row.begin() + column);
  }
  return format_table(rows, 1 + job.grid.size());
}

std::string flags_of(const SearchJob& job, const Trial& trial) {
  std::string text;
  for (const GridAxis& axis : job.grid) text += fmt::format(" --{} {}", axis.flag, trial.settings.at(axis.flag));
  return text;
}

void print_summary(const Console& console, const SearchJob& job, const SearchReport& report) {
  if (!report.trials.empty()) {
    console.say("ranked by " + report.ranked_by + ":");
    console.say(table_of(job, report));
  }
  for (const Trial& trial : report.trials) {
    if (!trial.reason.empty())
      console.say(name_of(trial.status) + " with" + flags_of(job, trial) + ": " + trial.reason);
  }
  if (report.stopped) {
    console.say(fmt::format("stopped with {} of {} finished{}",
                            std::ranges::count(report.trials, Trial::Status::finished, &Trial::status),
                            count_of(report.planned, "trial"), report.best() ? "" : "; nothing was saved"));
  }
  if (report.best())
    console.say("best:" + flags_of(job, *report.best()) + (job.out.empty() ? "" : "; saved " + job.out.string()));
  if (report.test) console.say(fmt::format("test: {} on {} samples", describe(*report.test), report.test->samples));
  console.say(fmt::format("ran {} steps in {} as {} CPU and {} CUDA tasks{}, moving {}", report.steps,
                          format_seconds(report.train_seconds), report.cpu_tasks, report.cuda_tasks,
                          report.emulated ? " on emulated devices" : "", detail::format_bytes(report.bytes_moved)));
}

Json json_of(const SearchJob& job, const SearchReport& report) {
  Json trials = Json::array();
  for (const Trial& trial : report.trials) {
    trials.push_back({{"rank", trial.status == Trial::Status::finished ? Json(trials.size() + 1) : Json()},
                      {"settings", trial.settings},
                      {"status", name_of(trial.status)},
                      {"reason", trial.reason.empty() ? Json() : Json(trial.reason)},
                      {"epochs", trial.epochs},
                      {"best_epoch", trial.best_epoch ? Json(*trial.best_epoch) : Json()},
                      {"loss", trial.loss},
                      {"accuracy", trial.accuracy},
                      {"validation", cli::json_of(trial.validation)}});
  }
  const auto workers = [&](Device device) { return std::ranges::count(report.workers, device, &Worker::device); };
  return {{"trials", trials},
          {"ranked_by", report.ranked_by},
          {"best", report.best() ? trials[0] : Json()},
          {"test", cli::json_of(report.test)},
          {"checkpoint", job.out.empty() || !report.best() ? Json() : Json(job.out.string())},
          {"steps", report.steps},
          {"startup_seconds", report.startup_seconds},
          {"train_seconds", report.train_seconds},
          {"tasks", {{"cpu", report.cpu_tasks}, {"cuda", report.cuda_tasks}}},
          {"worker_counts", {{"cpu", workers(Device::cpu)}, {"cuda", workers(Device::cuda)}}},
          {"bytes_moved", report.bytes_moved},
          {"interrupted", report.stopped},
          {"emulated", report.emulated}};
}

void run(const Arguments& arguments) {
  const SearchJob job = job_of(arguments);
  const Console console(arguments.json);
  ProgressBar bar(console);
  SearchListener listener;
  listener.notes = [&](const Notes& notes) { console.say(notes); };
  listener.go_on = [&](const SearchProgress& progress) {
    defer_signals(true);
    bar.update(progress);
    return signal_status() == 0;
  };
  listener.after_training = release_signals;
  const SearchReport report = search(job, listener);
  bar.clear();
  print_summary(console, job, report);
  if (!report.best() && !report.stopped) throw Error("no trial finished; in the first, " + report.trials[0].reason);
  if (arguments.json) print_json(json_of(job, report));
}

}  // namespace

Command search_command() {
  const OptionGroup grid{
      "Search",
      {{"grid", "FLAG=A,B,...",
        "values to try for a flag of the optimiser, the batch, the epochs or the seed; give it once for each flag",
        true},
       {"init", "WEIGHTS", "start every trial from these weights"},
       output_option("out", "CHECKPOINT", "save the best trial here"),
       {"overwrite", "", "replace --out if it exists"}}};
  OptionGroup data = training_data_options();
  std::erase_if(data.options, [](const Option& option) { return option.name == "stream"; });
  return {
      "search",
      "Train a grid of settings or seeds at once, and keep the best",
      {trained_operand()},
      {grid, data, training_options(), choice_options()},
      R"(  yoke search cnn.json --data photos/ --validation 0.1 --grid lr=0.01,0.001 --grid seed=1,2 --out best.safetensors
  yoke search mlp.json --data table.csv --validation 0.2 --grid optimizer=sgd,adam --grid batch=16,64 --json)",
      run};
}

}  // namespace yoke::cli
