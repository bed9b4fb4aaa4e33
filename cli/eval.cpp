#include <numeric>

#include <fmt/core.h>

#include "command.hpp"
#include "console.hpp"

namespace yoke::cli {
namespace {

/// A row for each true class, with its recall. The columns of predicted classes are left out if they would not fit.
std::vector<std::string> confusion_table(const EvaluationReport& report) {
  constexpr std::size_t most_columns = 20;
  const auto& confusion = report.scores.confusion;
  const std::size_t columns = confusion.size() <= most_columns ? confusion.size() : 0;
  std::vector<std::vector<std::string>> rows{{columns > 0 ? "true \\ predicted" : "class"}};
  for (std::size_t k = 0; k < columns; ++k) rows[0].push_back(std::to_string(k));
  rows[0].insert(rows[0].end(), {"samples", "right"});

  for (std::size_t k = 0; k < confusion.size(); ++k) {
    const std::string index = std::to_string(k), &name = report.classes.at(k);
    std::vector<std::string>& row = rows.emplace_back(1, name == index ? name : fmt::format("{} {}", index, name));
    for (const Index count : std::span(confusion[k]).first(columns)) row.push_back(std::to_string(count));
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
  if (!report.scores.confusion.empty()) console.say_paragraph(confusion_table(report));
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
