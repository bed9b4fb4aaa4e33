#include <numeric>

#include <fmt/core.h>

#include "command.hpp"
#include "console.hpp"
#include "yoke/experiments/report/training_report.hpp"

namespace yoke::cli {
namespace {

constexpr std::size_t most_columns = 20, most_rows = 2048;

/// A row for each true class, with its recall.
std::vector<std::string> confusion_table(const EvaluationReport& report) {
  const auto& confusion = report.scores.confusion;
  std::vector<std::vector<std::string>> rows{{"true \\ predicted"}};
  for (std::size_t k = 0; k < confusion.size(); ++k) rows[0].push_back(std::to_string(k));
  rows[0].insert(rows[0].end(), {"samples", "right"});

  for (std::size_t k = 0; k < confusion.size(); ++k) {
    const std::string index = std::to_string(k), &name = report.classes.at(k);
    std::vector<std::string>& row = rows.emplace_back(1, name == index ? name : fmt::format("{} {}", index, name));
    for (const Index count : confusion[k]) row.push_back(std::to_string(count));
    const Index samples = std::reduce(confusion[k].begin(), confusion[k].end());
    row.push_back(std::to_string(samples));
    row.push_back(samples == 0 ? "-" : fmt::format("{:.1f}%", 100.0 * confusion[k][k] / samples));
  }
  return format_table(rows);
}

void run(const Arguments& arguments) {
  const Console console(arguments.json);
  InferenceJob job = inference_job(arguments);
  job.notes = [&](const Notes& notes) { console.say(notes); };
  const EvaluationReport report = evaluate_files(job);
  if (arguments.json) {
    Json result = json_of(report.scores);
    result["classes"] = list_or_null(report.classes);
    result["emulated"] = report.emulated;
    return print_json(result);
  }
  console.say(fmt::format("{} on {} samples{}", describe(report.scores), report.scores.samples,
                          report.emulated ? " (on emulated devices)" : ""));
  if (report.scores.by_class.empty()) return;
  std::string further;
  for (const auto metric : {detail::Metric::balanced_accuracy, detail::Metric::f1, detail::Metric::auc})
    further += describe_further(report.scores, metric);
  console.say(further.substr(2));
  if (!report.scores.confusion.empty() && report.scores.confusion.size() <= most_columns)
    console.say_paragraph(confusion_table(report));
  if (report.scores.by_class.size() > most_rows) return;
  detail::TextTable table = detail::class_table(report.scores, report.classes);
  table.rows.insert(table.rows.begin(), table.heading);
  console.say_paragraph(format_table(table.rows));
}

}  // namespace

Command eval_command() {
  return {"eval",
          "Score a trained model on labelled data",
          {checkpoint_operand()},
          {data_options(), weights_options()},
          R"(  yoke eval model.safetensors --data photos/test
  yoke eval model.safetensors --data images.npy --labels labels.npy --json
  yoke eval pytorch.safetensors --model cnn.json --scale pixels --data digits.csv)",
          run};
}

}  // namespace yoke::cli
