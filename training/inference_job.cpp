#include "yoke/training/inference_job.hpp"

#include <fmt/core.h>

#include "yoke/data/formats/sources.hpp"
#include "yoke/data/output_file.hpp"
#include "yoke/data/preprocessing/corpus.hpp"
#include "yoke/data/preprocessing/recipe.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"
#include "yoke/training/checkpoint_checks.hpp"
#include "yoke/training/continuation.hpp"
#include "yoke/training/evaluation_parts.hpp"
#include "yoke/training/prediction_file.hpp"
#include "yoke/training/training_inputs.hpp"

namespace yoke {
namespace {

using namespace detail;
namespace fs = std::filesystem;

/// From this many samples on, it pays to calibrate and to use every device.
constexpr Index many_samples = 1024;
constexpr Index interpreted_at_once = 64;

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

CheckpointSources open_weights(const InferenceJob& job, Scale scale) {
  const bool has_scale = job.flags.contains("scale");
  if (job.model_file.empty()) {
    CheckpointSources sources = open_checkpoint(job.checkpoint);
    if (has_scale) throw InputError("--scale applies only to bare weights, with --model; a checkpoint has its own");
    return sources;
  }
  Architecture architecture = read_model_file(job.model_file);
  if (is_checkpoint(job.checkpoint)) {
    CheckpointSources sources = open_checkpoint(job.checkpoint);
    architecture = completed_like(architecture, sources.checkpoint.architecture);
    if (!has_scale && to_json(sources.checkpoint.architecture) == to_json(architecture)) return sources;
    tell(job, {.warnings = {fmt::format("only the weights of {} are used, not its preprocessing or class names",
                                        job.checkpoint.string())}});
  }
  return open_as_checkpoint(job.checkpoint, architecture, scale);
}

/// `others` are the flags that `command` takes besides those for reading data.
RunOptions options_of(const InferenceJob& job, std::vector<std::string> others, std::string_view command) {
  RunOptions options = parse_flags(job.flags);
  others.insert(others.end(), {"split", "layout", "label-column", "ignore-columns", "keep-columns", "header",
                               "separator", "decimal", "date-order", "stream", "scale"});
  require_only(job.flags, others, command);
  return options;
}

CheckpointSources open_model(const InferenceJob& job, const RunOptions& options) {
  CheckpointSources sources = open_weights(job, options.load.scale);
  if (job.invert) sources.checkpoint.preprocessing = inverted(sources.checkpoint.preprocessing);
  return sources;
}

void append(const PredictionReport& part, PredictionReport& all) {
  std::ranges::copy(part.origins, std::back_inserter(all.origins));
  std::ranges::copy(part.predictions, std::back_inserter(all.predictions));
}

std::vector<LoadedData> load_each(const InferenceJob& job, DataSource source, std::span<const fs::path> inputs,
                                  const Preprocessing& preprocessing) {
  constexpr std::size_t most_described = 5;
  std::vector<LoadedData> loaded;
  for (const fs::path& input : inputs) {
    source.path = input;
    Notes& notes = loaded.emplace_back(load_inputs(source, preprocessing)).notes;
    loaded.back().data.constant = true;
    if (loaded.size() > most_described) notes.remarks.clear();
    tell(job, notes);
  }
  if (inputs.size() > most_described) tell(job, {{fmt::format("and {} more inputs", inputs.size() - most_described)}});
  return loaded;
}

/// Takes its flags out of `flags`.
Sampling take_sampling(Flags& flags) {
  Sampling sampling;
  const auto take = [&]<class T>(const std::string& flag, T& value, int least) {
    const auto given = flags.extract(flag);
    if (!given) return;
    const std::optional<T> number = parse_number<T>(given.mapped());
    if (!number || !std::isfinite(*number) || *number < static_cast<T>(least)) {
      throw InputError(fmt::format("--{} takes a {}number from {}, not '{}'", flag,
                                   std::is_integral_v<T> ? "whole " : "", least, given.mapped()));
    }
    value = *number;
  };
  take("length", sampling.length, 1), take("temperature", sampling.temperature, 0), take("seed", sampling.seed, 0);
  constexpr Index longest = 1'000'000;  // nothing is printed until all have been drawn
  if (sampling.length > longest)
    throw InputError(fmt::format("--length is at most {}, not {}", longest, sampling.length));
  return sampling;
}

struct Prompt {
  std::string file;
  bool is_text;
  std::vector<std::int32_t> tokens;
};

/// None if the inputs are samples.
std::vector<Prompt> read_prompts(const InferenceJob& job, DataSource source, std::span<const fs::path> inputs,
                                 const ModelSpec& model) {
  std::vector<Prompt> prompts;
  if (!io::predicts_tokens(model)) return prompts;
  for (const fs::path& input : inputs) {
    source.path = input;
    Notes notes;
    const io::Samples samples = io::read_samples({source, io::Purpose::prediction, model}, notes);
    if (!io::is_token_list(samples)) continue;
    prompts.push_back({samples.file.string(), samples.format == "text", io::last_tokens(samples, model)});
    tell(job, notes);
  }
  if (!prompts.empty() && prompts.size() < inputs.size())
    throw InputError(fmt::format("{} is a prompt, but other inputs are samples; pass them apart", prompts[0].file));
  return prompts;
}

PredictionReport continue_each(const std::vector<Prompt>& prompts, const CheckpointSources& sources,
                               const Sampling& sampling) {
  const Predictor predictor(sources.model(runtime_for_few_samples()), sources.checkpoint.preprocessing);
  const Index known = predictor.preprocessing().model().tokens;
  PredictionReport report{.emulated = predictor.model().runtime().emulated(), .continues_prompts = true};
  for (const auto& [file, is_text, prompt] : prompts) {
    const auto tokens = continuation(predictor, prompt, is_text ? std::min<Index>(known, 256) : known, sampling);
    report.origins.push_back({file});
    report.predictions.push_back(
        {.name = is_text ? std::string(tokens.begin(), tokens.end()) : "", .values = {tokens.begin(), tokens.end()}});
  }
  return report;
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
  const CheckpointSources sources = open_model(job, options);
  const Checkpoint& checkpoint = sources.checkpoint;
  const Model model = sources.model(Runtime());
  LoadedData loaded = load_labelled(options.source, checkpoint.preprocessing);
  loaded.data.constant = true;
  tell(job, loaded.notes);

  EvaluationReport report{score_in_parts(model, loaded.data, checkpoint.preprocessing), loaded.data.classes,
                          model.runtime().emulated()};
  if (!std::isfinite(report.scores.loss)) throw Error("the loss is not finite; are the data's values far too large?");
  if (report.scores.confusion.size() == 2 && report.classes.size() == 1) report.classes = {"0", "1"};
  return report;
}

PredictionReport predict_files(const InferenceJob& job, std::span<const fs::path> inputs, const fs::path& out,
                               const std::function<void(const PredictionReport&)>& take) {
  if (inputs.empty()) throw InputError("there are no inputs to predict for");
  InferenceJob reading = job;
  const Sampling sampling = take_sampling(reading.flags);
  const RunOptions options = options_of(reading, {}, "a prediction");
  const CheckpointSources sources = open_model(job, options);
  const Checkpoint& checkpoint = sources.checkpoint;
  const ModelSpec& spec = checkpoint.preprocessing.model();
  if (const auto prompts = read_prompts(job, options.source, inputs, spec); !prompts.empty()) {
    if (!out.empty()) throw InputError("--out does not apply to a prompt, whose continuation goes to stdout");
    PredictionReport report = continue_each(prompts, sources, sampling);
    if (!take) return report;
    take(report);
    return {.emulated = report.emulated, .continues_prompts = true};
  }
  if (reading.flags.size() < job.flags.size())
    throw InputError("--length, --temperature and --seed apply only to a prompt for a model that predicts tokens");
  if (!out.empty()) {
    for (const fs::path& file : {job.checkpoint, job.model_file}) require_not_read(out, file);
    for (const fs::path& file : inputs) require_not_read(out, file);
    PredictionFile::require_known_format(out);
    io::prepare_to_write(out);
  }
  const std::vector<LoadedData> loaded = load_each(job, options.source, inputs, checkpoint.preprocessing);
  const bool has_many =
      std::ranges::any_of(loaded, [](const LoadedData& input) { return input.data.size() >= many_samples; });
  const Predictor predictor(sources.model(has_many ? Runtime() : runtime_for_few_samples()), checkpoint.preprocessing);
  const PredictionReport blank{
      .picks_several = spec.task == TargetKind::multilabel && spec.outputs > 1 && spec.output.rank() == 0,
      .classes = checkpoint.preprocessing.classes(),
      .emulated = predictor.model().runtime().emulated()};
  std::optional<PredictionFile> file;
  if (!out.empty()) file.emplace(out, loaded, checkpoint.preprocessing);

  PredictionReport all = blank, part = blank;
  for (const LoadedData& input : loaded) {
    const Index size = input.data.size(),
                count = samples_per_part(predictor.model(), input.data, EvaluateOptions().batch);
    for (Index first = 0; first < size; first += count) {
      const Dataset data = input.data.slice(first, std::min(count, size - first));
      const Array outputs = counting_from(first, [&] {
        return size < many_samples ? predictor.outputs(data) : evaluate_part(predictor.model(), data).outputs;
      });
      // Predictions take several times the memory of the outputs.
      for (Index row = 0; row < data.size(); row += interpreted_at_once) {
        const Array some = outputs.rows(row, std::min(interpreted_at_once, data.size() - row));
        const auto origins = std::span(input.origins).subspan(first + row, some.shape()[0]);
        part.predictions = predictor.interpret(some, origins);
        part.origins.assign(origins.begin(), origins.end());
        if (file) file->add(some, part);
        take ? take(part) : append(part, all);
      }
    }
  }
  if (file) file->commit();
  return all;
}

}  // namespace yoke
