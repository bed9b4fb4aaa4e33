#include "yoke/training/checkpoint.hpp"

#include <fmt/core.h>

#include "yoke/data/preprocessing/recipe.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/explained.hpp"
#include "yoke/runtime/support/strict_json.hpp"
#include "yoke/training/checkpoint_checks.hpp"
#include "yoke/training/run_options.hpp"
#include "yoke/training/safetensors.hpp"

namespace yoke {
namespace {

using namespace detail;
namespace fs = std::filesystem;
using nlohmann::json;
using Metadata = decltype(TensorFile::metadata);

constexpr std::string_view format = "1", state_prefix = "optimizer.";

const std::string& entry(const Metadata& metadata, const std::string& key) {
  if (!metadata.contains(key)) throw InputError("its metadata lacks " + key);
  return metadata.at(key);
}

/// Moves the training's state out of `tensors`, which leaves the model's own.
StateDict take_state(StateDict& tensors) {
  StateDict state;
  for (const auto& [name, values] : tensors) {
    if (name.starts_with(state_prefix)) state[name.substr(state_prefix.size())] = values;
  }
  std::erase_if(tensors, [](const auto& named) { return named.first.starts_with(state_prefix); });
  return state;
}

void require_finite(const StateDict& weights) {
  if (const auto name = find_not_finite(weights)) throw InputError(fmt::format("{} holds NaN or infinity", *name));
}

Checkpoint::Run read_run(const Metadata& metadata, StateDict optimizer) try {
  const json position = parse_strictly("yoke.position", entry(metadata, "yoke.position"), 1);
  return {.state = {position.at("step"), position.at("loss_sum"), position.at("correct"), std::move(optimizer)},
          .flags = parse_strictly("yoke.options", entry(metadata, "yoke.options"), 1),
          .samples = position.at("samples"),
          .fingerprint = position.at("fingerprint")};
} catch (const json::exception& error) {
  throw InputError(fmt::format("its record of the run is damaged: {}", error.what()));
}

Checkpoint checkpoint_in(TensorFile content) {
  const Metadata& metadata = content.metadata;
  if (!metadata.contains("yoke.format")) {
    throw InputError(
        "holds bare weights, not a Yoke checkpoint; name their model file with --model, or train from them "
        "with --init");
  }
  if (metadata.at("yoke.format") != format) {
    throw InputError(fmt::format("has checkpoint format {:.20}, and this Yoke reads format {}; use a newer Yoke",
                                 metadata.at("yoke.format"), format));
  }
  StateDict optimizer = take_state(content.tensors);
  require_finite(content.tensors);
  Checkpoint checkpoint{parse_model(entry(metadata, "yoke.model")),
                        Preprocessing::from_json(entry(metadata, "yoke.preprocessing")), std::move(content.tensors),
                        parse_flags({{"dtype", entry(metadata, "yoke.dtype")}}).precision};
  const ModelSpec wanted = spec_of(checkpoint.architecture), &prepared = checkpoint.preprocessing.recipe().model;
  if (wanted.input != prepared.input || wanted.outputs != prepared.outputs || wanted.task != prepared.task)
    throw InputError("its preprocessing was made for another model");
  if (metadata.contains("yoke.position")) checkpoint.run = read_run(metadata, std::move(optimizer));
  return checkpoint;
}

/// Says which file an InputError of `read` is about.
template <class Read>
auto reading(const fs::path& file, const Read& read) {
  TensorFile content = read_safetensors(file);
  return explained(file.string(), [&] { return read(std::move(content)); });
}

}  // namespace

ModelSpec spec_of(const Architecture& architecture) {
  Shape output = architecture.output();
  if (output[0] == any_steps) output[0] = 1;  // no loss takes this, which Trainer and Evaluator explain
  return {architecture.input, output.size(), architecture.target_kind(), architecture.classes, architecture.preprocess};
}

Model Checkpoint::model(const Runtime& runtime) const {
  Model made(runtime, architecture, {.precision = precision});
  made.load_state_dict(weights);
  return made;
}

Checkpoint read_checkpoint(const fs::path& file) { return reading(file, checkpoint_in); }

StateDict read_weights(const fs::path& file) {
  return reading(file, [](TensorFile content) {
    take_state(content.tensors);
    require_finite(content.tensors);
    return std::move(content.tensors);
  });
}

Checkpoint import_weights(const fs::path& file, const Architecture& architecture, Scale scale) {
  StateDict weights = read_weights(file);
  const bool is_double =
      std::ranges::any_of(weights, [](const auto& named) { return named.second.dtype() == DType::f64; });
  return {architecture, Preprocessing(spec_of(architecture), scale), std::move(weights),
          is_double ? Precision::f64 : Precision::f32};
}

void write_checkpoint(const fs::path& file, const Checkpoint& checkpoint) {
  if (const auto name = find_not_finite(checkpoint.weights))
    throw Error(fmt::format("{}: not written, because {} holds NaN or infinity", file.string(), *name));

  TensorFile content{checkpoint.weights,
                     {{"format", "pt"},  // which tells other programs that the tensors are in PyTorch's order
                      {"yoke.format", std::string(format)},
                      {"yoke.model", to_json(checkpoint.architecture)},
                      {"yoke.dtype", std::string(to_string(checkpoint.precision))},
                      {"yoke.preprocessing", checkpoint.preprocessing.to_json()},
                      {"yoke.classes", dump(checkpoint.preprocessing.classes())}}};
  if (const auto& run = checkpoint.run) {
    for (const auto& [name, values] : run->state.optimizer) content.tensors[std::string(state_prefix) + name] = values;
    content.metadata["yoke.options"] = dump(run->flags);
    content.metadata["yoke.position"] = dump({{"step", run->state.step},
                                              {"loss_sum", run->state.loss_sum},
                                              {"correct", run->state.correct},
                                              {"samples", run->samples},
                                              {"fingerprint", run->fingerprint}});
  }
  write_safetensors(file, content);
}

bool detail::is_checkpoint(const fs::path& file) {
  return SafetensorsReader(file).header().metadata.contains("yoke.format");
}

std::optional<std::string> detail::find_not_finite(const StateDict& tensors) {
  for (const auto& [name, values] : tensors) {
    const auto is_finite = [&array = values]<class T>(T) {
      return std::ranges::all_of(array.as<T>(), [](T value) { return std::isfinite(value); });
    };
    if (!visit_dtype(values.dtype(), is_finite)) return name;
  }
  return std::nullopt;
}

}  // namespace yoke
