#include <fmt/core.h>
#include <unistd.h>

#include "command.hpp"
#include "console.hpp"
#include "yoke/data/output_file.hpp"
#include "yoke/experiments/explain/explanation_report.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/training/run_options.hpp"

namespace yoke::cli {
namespace {

using namespace detail;

Json json_of(const StepTime& time) { return {{"median", time.median}, {"low", time.low}, {"high", time.high}}; }

Json json_of(const Measurement& measurement) {
  const TimeSplit& split = measurement.split;
  return {{"name", measurement.arrangement.name},
          {"setting", measurement.arrangement.setting()},
          {"plan", cli::json_of(measurement.plan)},
          {"total_us", measurement.total},
          {"startup_us", measurement.startup},
          {"steps", measurement.steps},
          {"step_us", json_of(measurement.step)},
          {"mean_step_us", measurement.mean_step},
          {"compute_us", split.compute},
          {"transfers_us", split.transfers},
          {"scheduling_us", split.scheduling},
          {"waiting_us", split.waiting},
          {"critical_path_us", measurement.bound.critical_path},
          {"work_per_worker_us", measurement.bound.work},
          {"busiest_link_us", measurement.bound.transfers},
          {"tasks_per_step", measurement.tasks_per_step},
          {"bytes_per_step", measurement.bytes_per_step}};
}

Json json_of(const Explanation& explanation, const Verdict& verdict) {
  Json measurements = Json::array(), races = Json::array();
  for (const Measurement& measurement : explanation.measurements) measurements.push_back(json_of(measurement));
  for (const auto& [batch, race] : explanation.races)
    races.push_back(
        {{"batch", batch}, {"baseline_us", json_of(race.baseline)}, {"challenger_us", json_of(race.challenger)}});
  const auto winning = explanation.winning_batch();
  const Arrangement& best = explanation.measurements[verdict.best].arrangement;
  return {{"batch", explanation.batch},
          {"run_steps", explanation.run_steps},
          {"measurements", measurements},
          {"batches", races},
          {"winning_batch", winning ? Json(*winning) : Json()},
          {"cause", to_string(verdict.cause)},
          {"findings", verdict.findings},
          {"best", best.name},
          {"setting", best.setting()},
          {"advice", verdict.advice},
          {"emulated", explanation.machine == Explanation::Machine::emulated}};
}

void print(const Console& console, const Explanation& explanation, const Verdict& verdict) {
  TextTable table = time_table(explanation);
  table.rows.insert(table.rows.begin(), table.heading);
  console.say(scope_of(explanation));
  console.say_paragraph(format_table(table.rows));
  console.say_paragraph({race_summary(explanation)});
  console.say_paragraph({fmt::format("Verdict: {}", to_string(verdict.cause))});
  console.say(verdict.findings);
  console.say(verdict.advice);
}

void run(Arguments arguments) {
  ExplainOptions options{.plan = take_plan(arguments)};
  const auto html = arguments.take("html"), dot = arguments.take("dot");
  if (const auto steps = arguments.take("steps")) {
    options.run_steps = parse_number<Index>(*steps).value_or(0);
    if (options.run_steps < 1) throw InputError("--steps must be a whole number of 1 or more, not '" + *steps + "'");
  }
  const RunOptions run = parse_flags(arguments.flags);
  options.batch = run.train.batch;
  options.precision = run.precision;
  if (isatty(STDERR_FILENO)) options.progress = [](const std::string& line) { Console(true).say(line); };
  const std::filesystem::path model_file = arguments.operands[0];
  const Architecture architecture = read_model_file(model_file);
  if (html) io::prepare_to_write(*html);
  if (dot) io::prepare_to_write(*dot);

  const Explanation explanation = explain(architecture, options);
  const Verdict verdict = judge(explanation);
  print(Console(arguments.json), explanation, verdict);
  if (html) io::write_file(*html, {to_html(explanation, architecture, model_file.filename().string())});
  if (dot) {
    const Measurement& last = explanation.measurements.back();
    const std::string title =
        fmt::format("{}, batch {}: {}{}", model_file.filename().string(), explanation.batch, last.plan.settings(),
                    explanation.machine == Explanation::Machine::emulated ? ", on emulated devices" : "");
    io::write_file(*dot, {to_dot(last.graph, title)});
  }
  if (arguments.json) print_json(json_of(explanation, verdict));
}

}  // namespace

Command explain_command() {
  const OptionGroup explaining{
      "Explain",
      {{"batch", "N", "samples in each step [32]"},
       {"dtype", "auto|f32|tf32|bf16|f64", "the precision of products [auto]"},
       {"steps", "N", "the length of your training, to weigh the start-up against [10000]"},
       output_option("html", "FILE", "write a page with charts, which needs no network"),
       output_option("dot", "FILE", "write the step's tasks for Graphviz, coloured by worker")}};
  return {"explain",
          "Measure where the time goes, and say what would be faster",
          {{"MODEL", "", "a model file, such as examples/models/basic_cnn.json"}},
          {explaining, plan_options()},
          R"(  yoke explain cnn.json --batch 64 --html cnn.html
  STARPU_SCHED=eager yoke explain cnn.json --grain layer --dot step.dot)",
          run};
}

}  // namespace yoke::cli
