#include "yoke/training/inference_job.hpp"

#include <fmt/core.h>

#include "yoke/data/formats/npy.hpp"
#include "yoke/data/output_file.hpp"
#include "yoke/data/preprocessing/recipe.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/training/checkpoint_checks.hpp"
#include "yoke/training/run_options.hpp"

namespace yoke {
namespace {

using namespace detail;
namespace fs = std::filesystem;

/// From this many samples on, it pays to calibrate and to use every device.
constexpr Index many_samples = 1024;

void tell(const InferenceJob& job, const Notes& notes) {
  if (job.notes) job.notes(notes);
}

Preprocessing inverted(const Preprocessing& preprocessing) {
  io::Recipe recipe = preprocessing.recipe();
  if (recipe.fitted && recipe.scale.white == 1)
    throw InputError("--invert applies only to a model of 8- or 16-bit pixels");
  recipe.scale.invert = !recipe.scale.invert;
  if (auto& brightness = recipe.scale.brightness) brightness = 1 - *brightness;
  return Preprocessing(recipe);
}

Checkpoint open_weights(const InferenceJob& job, Scale scale) {
  const bool has_scale = job.flags.contains("scale");
  if (job.model_file.empty()) {
    Checkpoint checkpoint = read_checkpoint(job.checkpoint);
    if (has_scale) throw InputError("--scale applies only to bare weights, with --model; a checkpoint has its own");
    return checkpoint;
  }
  const Architecture architecture = read_model_file(job.model_file);
  if (is_checkpoint(job.checkpoint)) {
    Checkpoint checkpoint = read_checkpoint(job.checkpoint);
    if (!has_scale && to_json(checkpoint.architecture) == to_json(architecture)) return checkpoint;
    tell(job, {.warnings = {fmt::format("only the weights of {} are used, not its preprocessing or class names",
                                        job.checkpoint.string())}});
  }
  return import_weights(job.checkpoint, architecture, scale);
}

/// `others` are the flags that `command` takes besides those for reading data.
RunOptions options_of(const InferenceJob& job, std::vector<std::string> others, std::string_view command) {
  RunOptions options = parse_flags(job.flags);
  others.insert(others.end(), {"split", "layout", "label-column", "ignore-columns", "header", "stream", "scale"});
  require_only(job.flags, others, command);
  return options;
}

Checkpoint open_model(const InferenceJob& job, const RunOptions& options) {
  Checkpoint checkpoint = open_weights(job, options.load.scale);
  if (job.invert) checkpoint.preprocessing = inverted(checkpoint.preprocessing);
  return checkpoint;
}

Array joined(const std::vector<Array>& parts, Index samples) {
  const Shape sample = parts[0].shape().sample();
  Array all(parts[0].dtype(), sample.batched(samples));
  auto end = all.bytes().begin();
  for (const Array& part : parts) {
    if (part.shape().sample() != sample) {
      throw InputError(fmt::format("--out needs outputs of one shape, but the inputs give {} and {}", to_string(sample),
                                   to_string(part.shape().sample())));
    }
    end = std::ranges::copy(part.bytes(), end).out;
  }
  return all;
}

std::vector<LoadedData> load_each(const InferenceJob& job, DataSource source, std::span<const fs::path> inputs,
                                  const Preprocessing& preprocessing) {
  constexpr std::size_t most_described = 5;
  std::vector<LoadedData> loaded;
  for (const fs::path& input : inputs) {
    source.path = input;
    Notes& notes = loaded.emplace_back(load_inputs(source, preprocessing)).notes;
    if (loaded.size() > most_described) notes.remarks.clear();
    tell(job, notes);
  }
  if (inputs.size() > most_described) tell(job, {{fmt::format("and {} more inputs", inputs.size() - most_described)}});
  return loaded;
}

void require_not_read(const fs::path& out, const fs::path& file) {
  std::error_code ignored;
  if (fs::equivalent(out, file, ignored))
    throw InputError(fmt::format("--out would replace {}, which this command reads", file.string()));
}

}  // namespace

EvaluationReport evaluate_files(const InferenceJob& job) {
  const RunOptions options = options_of(job, {"data", "labels"}, "an evaluation");
  require_data(options);
  const Checkpoint checkpoint = open_model(job, options);
  const Model model = checkpoint.model(Runtime());
  const LoadedData loaded = load_labelled(options.source, checkpoint.preprocessing);
  tell(job, loaded.notes);

  const Evaluation evaluation = evaluate(model, loaded.data);
  if (!std::isfinite(evaluation.loss)) throw Error("the loss is not finite; are the data's values far too large?");
  EvaluationReport report{score(evaluation, loaded.data, checkpoint.preprocessing), loaded.data.classes,
                          model.runtime().emulated()};
  if (report.scores.confusion.size() == 2 && report.classes.size() == 1) report.classes = {"0", "1"};
  return report;
}

PredictionReport predict_files(const InferenceJob& job, std::span<const fs::path> inputs, const fs::path& out) {
  if (inputs.empty()) throw InputError("there are no inputs to predict for");
  const RunOptions options = options_of(job, {}, "a prediction");
  const Checkpoint checkpoint = open_model(job, options);
  if (!out.empty()) {
    for (const fs::path& file : {job.checkpoint, job.model_file}) require_not_read(out, file);
    for (const fs::path& file : inputs) require_not_read(out, file);
    io::prepare_to_write(out);
  }
  const Predictor predictor(checkpoint);
  const ModelSpec spec = spec_of(checkpoint.architecture);
  PredictionReport report{.picks_several = spec.task == TargetKind::multilabel && spec.outputs > 1,
                          .classes = checkpoint.preprocessing.classes(),
                          .emulated = predictor.model().runtime().emulated()};

  std::vector<Array> outputs;
  for (const auto& [data, origins, notes, id_column] :
       load_each(job, options.source, inputs, checkpoint.preprocessing)) {
    outputs.push_back(data.size() < many_samples ? predictor.outputs(data)
                                                 : evaluate(checkpoint.model(Runtime()), data).outputs);
    std::ranges::move(predictor.interpret(outputs.back()), std::back_inserter(report.predictions));
    report.origins.insert(report.origins.end(), origins.begin(), origins.end());
  }
  if (!out.empty()) write_npy(out, joined(outputs, std::ssize(report.origins)));
  return report;
}

}  // namespace yoke
