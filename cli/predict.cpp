#include <csignal>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "command.hpp"
#include "console.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/training/prediction_file.hpp"

namespace yoke::cli {
namespace {

Json json_of(const PredictionReport& report, const Origin& origin, const Prediction& prediction) {
  const bool has_class = prediction.index >= 0;
  const auto labels = detail::picked_labels(report, prediction);
  return {{"input", origin.input},
          {"row", origin.is_image || report.continues_prompts ? Json() : Json(origin.row)},
          {"id", origin.id.empty() ? Json() : Json(origin.id)},
          {"class", has_class ? Json(prediction.name) : Json()},
          {"index", has_class ? Json(prediction.index) : Json()},
          {"probability", prediction.probability},
          {"values", !has_class || labels ? Json(prediction.values) : Json()},
          {"labels", labels ? Json(*labels) : Json()},
          {"text", report.continues_prompts && !prediction.name.empty() ? Json(prediction.name) : Json()}};
}

std::vector<std::string> fields_of(const PredictionReport& report, const Origin& origin, const Prediction& prediction) {
  std::vector<std::string> fields{origin.is_image ? origin.input : fmt::format("{}:{}", origin.input, origin.row)};
  if (const auto labels = detail::picked_labels(report, prediction)) {
    fields.push_back(detail::join(*labels, ","));
  } else if (prediction.index >= 0) {
    return {fields[0], prediction.name, fmt::format("{:.4f}", prediction.probability)};
  }
  for (const double value : prediction.values) fields.push_back(fmt::format("{:.7g}", value));
  return fields;
}

/// A text keeps its lines and tabs. Other tokens are numbers on one line.
void say_continuation(const Console& console, const Prediction& prediction) {
  if (prediction.name.empty()) return console.say(fmt::format("{}", fmt::join(prediction.values, " ")));
  for (const std::string& line : detail::split(prediction.name, '\n')) console.say_fields(detail::split(line, '\t'));
}

void run(Arguments arguments) {
  const Console remarks(true);
  const std::string out = arguments.take("out").value_or("");
  const std::vector<std::filesystem::path> inputs(arguments.operands.begin() + 1, arguments.operands.end());
  InferenceJob job = inference_job(arguments);
  job.notes = [&](const Notes& notes) { remarks.say(notes); };
  if (!out.empty()) std::signal(SIGPIPE, SIG_IGN);  // a reader that stops early, as `head` does, must not cost the file
  const Console results(false);
  std::string list;  // a command that fails prints no JSON, so that waits for the end
  const auto take = [&](const PredictionReport& part) {
    for (std::size_t n = 0; n < part.origins.size(); ++n) {
      if (arguments.json) {
        list += (list.empty() ? "" : ",") + to_text(json_of(part, part.origins[n], part.predictions[n]));
      } else if (part.continues_prompts) {
        say_continuation(results, part.predictions[n]);
      } else {
        results.say_fields(fields_of(part, part.origins[n], part.predictions[n]));
      }
    }
  };
  const bool emulated = predict_files(job, inputs, out, take).emulated;
  if (arguments.json) return results.say(fmt::format(R"({{"predictions":[{}],"emulated":{}}})", list, emulated));
  if (emulated) remarks.say("this ran on emulated devices");
}

}  // namespace

Command predict_command() {
  return {"predict",
          "Run a trained model on new inputs",
          {checkpoint_operand(), {"INPUT", "...", "images, folders, tables, arrays or prompts; labels are not needed"}},
          {{"Options",
            {output_option("out", "FILE",
                           "also write the predictions as FILE.csv, or the last layer's outputs as FILE.npy")}},
           {"Going on with a prompt",
            {{"length", "N", "how many tokens to add [200]"},
             {"temperature", "X", "below 1 favours likely tokens, and 0 takes the likeliest [1]"},
             {"seed", "N", "for the draws [0]"}}},
           reading_options(),
           weights_options()},
          R"(  yoke predict model.safetensors cat.jpg more-photos/
  yoke predict model.safetensors new-rows.csv --out predictions.csv
  yoke predict gpt.safetensors prompt.txt --length 500 --temperature 0.7
  yoke predict pytorch.safetensors --model cnn.json inputs.npy --out logits.npy)",
          run};
}

}  // namespace yoke::cli
