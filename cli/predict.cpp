#include <fmt/core.h>

#include "command.hpp"
#include "console.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::cli {
namespace {

/// The classes whose probability is above a half, for a model that may pick several.
std::optional<std::vector<std::string>> labels_of(const PredictionReport& report, const Prediction& prediction) {
  if (!report.picks_several) return std::nullopt;
  std::vector<std::string> labels;
  for (std::size_t k = 0; k < std::min(report.classes.size(), prediction.values.size()); ++k) {
    if (prediction.values[k] > 0.5) labels.push_back(report.classes[k]);
  }
  return labels;
}

Json json_of(const PredictionReport& report) {
  Json list = Json::array();
  for (std::size_t n = 0; n < report.origins.size(); ++n) {
    const Origin& origin = report.origins[n];
    const Prediction& prediction = report.predictions[n];
    const bool has_class = prediction.index >= 0;
    const auto labels = labels_of(report, prediction);
    list.push_back({{"input", origin.input},
                    {"row", origin.is_image ? Json() : Json(origin.row)},
                    {"class", has_class ? Json(prediction.name) : Json()},
                    {"index", has_class ? Json(prediction.index) : Json()},
                    {"probability", prediction.probability},
                    {"values", !has_class || labels ? Json(prediction.values) : Json()},
                    {"labels", labels ? Json(*labels) : Json()}});
  }
  return {{"predictions", std::move(list)}, {"emulated", report.emulated}};
}

std::vector<std::string> fields_of(const PredictionReport& report, const Origin& origin, const Prediction& prediction) {
  std::vector<std::string> fields{origin.is_image ? origin.input : fmt::format("{}:{}", origin.input, origin.row)};
  if (const auto labels = labels_of(report, prediction)) {
    fields.push_back(detail::join(*labels, ","));
  } else if (prediction.index >= 0) {
    return {fields[0], prediction.name, fmt::format("{:.4f}", prediction.probability)};
  }
  for (const double value : prediction.values) fields.push_back(fmt::format("{:.7g}", value));
  return fields;
}

void run(Arguments arguments) {
  const Console remarks(true);
  const std::string out = arguments.take("out").value_or("");
  const std::vector<std::filesystem::path> inputs(arguments.operands.begin() + 1, arguments.operands.end());
  InferenceJob job = inference_job(arguments);
  job.notes = [&](const Notes& notes) { remarks.say(notes); };
  const PredictionReport report = predict_files(job, inputs, out);
  if (arguments.json) return print_json(json_of(report));

  if (report.emulated) remarks.say("this ran on emulated devices");
  const Console results(false);
  for (std::size_t n = 0; n < report.origins.size(); ++n)
    results.say_fields(fields_of(report, report.origins[n], report.predictions[n]));
}

}  // namespace

Command predict_command() {
  return {"predict",
          "Run a trained model on new inputs",
          {checkpoint_operand(), {"INPUT", "...", "images, folders, tables or arrays; labels are not needed"}},
          {{"Options", {output_option("out", "OUTPUTS.npy", "also write the last layer's outputs")}},
           reading_options(),
           weights_options()},
          R"(  yoke predict model.safetensors cat.jpg more-photos/
  yoke predict model.safetensors new-rows.csv --json
  yoke predict pytorch.safetensors --model cnn.json inputs.npy --out logits.npy)",
          run};
}

}  // namespace yoke::cli
