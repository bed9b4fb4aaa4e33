#include "yoke/training/checkpoint.hpp"

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/explained.hpp"
#include "yoke/runtime/support/strict_json.hpp"
#include "yoke/training/checkpoint_checks.hpp"
#include "yoke/training/checkpoint_sources.hpp"
#include "yoke/training/run_options.hpp"
#include "yoke/training/safetensors.hpp"

namespace yoke {
namespace {

using namespace detail;
namespace fs = std::filesystem;
using nlohmann::json;
using Metadata = decltype(Safetensors::metadata);

constexpr std::string_view format = "1", state_prefix = "optimizer.";

const std::string& entry(const Metadata& metadata, const std::string& key) {
  if (!metadata.contains(key)) throw InputError("its metadata lacks " + key);
  return metadata.at(key);
}

/// Moves the training's state out of `tensors`, which leaves the model's own.
TensorSources take_state(TensorSources& tensors) {
  TensorSources state;
  for (const auto& [name, values] : tensors) {
    if (name.starts_with(state_prefix)) state[name.substr(state_prefix.size())] = values;
  }
  std::erase_if(tensors, [](const auto& named) { return named.first.starts_with(state_prefix); });
  return state;
}

void add_state(TensorSources& tensors, const TensorSources& state) {
  for (const auto& [name, values] : state) tensors[std::string(state_prefix) + name] = values;
}

bool is_finite(const Array& values) {
  return visit_dtype(values.dtype(), [&]<class T>(T) {
    return std::ranges::all_of(values.as<T>(), [](T value) { return std::isfinite(value); });
  });
}

/// The same weights, which throw a `Failure` in place of a piece that holds NaN or infinity.
template <class Failure>
TensorSources only_finite(TensorSources weights, const std::string& context = "") {
  for (auto& [name, source] : weights) {
    source.rows = [rows = source.rows, subject = context + name](Index first, Index count) {
      Array piece = rows(first, count);
      if (!is_finite(piece)) throw Failure(subject + " holds NaN or infinity");
      return piece;
    };
  }
  return weights;
}

Checkpoint::Run read_run(const Metadata& metadata) try {
  const json position = parse_strictly("yoke.position", entry(metadata, "yoke.position"), 1);
  return {.state = {position.at("step"), position.at("loss_sum"), position.at("correct")},
          .flags = parse_strictly("yoke.options", entry(metadata, "yoke.options"), 1),
          .samples = position.at("samples"),
          .fingerprint = position.at("fingerprint"),
          .best = position.contains("best_epoch")
                      ? std::optional(BestEpoch{position["best_epoch"], position.at("best_value")})
                      : std::nullopt,
          .validation_fingerprint = position.value("validation_fingerprint", "")};
} catch (const json::exception& error) {
  throw InputError(fmt::format("its record of the run is damaged: {}", error.what()));
}

Checkpoint checkpoint_in(const Metadata& metadata) {
  if (!metadata.contains("yoke.format")) {
    throw InputError(
        "holds bare weights, not a Yoke checkpoint; name their model file with --model, or train from them "
        "with --init");
  }
  if (metadata.at("yoke.format") != format) {
    throw InputError(fmt::format("has checkpoint format {:.20}, and this Yoke reads format {}; use a newer Yoke",
                                 metadata.at("yoke.format"), format));
  }
  Checkpoint checkpoint{parse_model(entry(metadata, "yoke.model")),
                        Preprocessing::from_json(entry(metadata, "yoke.preprocessing")),
                        {},
                        parse_flags({{"dtype", entry(metadata, "yoke.dtype")}}).precision};
  checkpoint.preprocessing = prepared_for(checkpoint.architecture, checkpoint.preprocessing);
  if (metadata.contains("yoke.position")) checkpoint.run = read_run(metadata);
  return checkpoint;
}

Checkpoint in_memory(CheckpointSources sources) {
  TensorSources all = sources.weights;
  add_state(all, sources.optimizer);
  require_room_for(sources.origin, all);
  sources.checkpoint.weights = explained(sources.origin, [&] { return read_whole(sources.weights); });
  if (auto& run = sources.checkpoint.run) run->state.optimizer = read_whole(sources.optimizer);
  return std::move(sources.checkpoint);
}

Safetensors content_for(const fs::path& file, const TensorSources& weights) {
  return {only_finite<Error>(weights, file.string() + ": not written, because "),
          {{"format", "pt"}}};  // which tells other programs that the tensors are in PyTorch's order
}

}  // namespace

Model Checkpoint::model(const Runtime& runtime) const {
  Model made(runtime, architecture, {.precision = precision});
  made.load_state_dict(weights);
  return made;
}

Model CheckpointSources::model(const Runtime& runtime) const {
  Model made(runtime, checkpoint.architecture, {.precision = checkpoint.precision});
  explained(origin, [&] { made.load(weights); });
  return made;
}

CheckpointSources detail::open_checkpoint(const fs::path& file) {
  Safetensors content = open_safetensors(file);
  TensorSources optimizer = take_state(content.tensors);
  return {explained(file.string(), [&] { return checkpoint_in(content.metadata); }),
          only_finite<InputError>(std::move(content.tensors)), std::move(optimizer), file};
}

TensorSources detail::open_state_dict(const fs::path& file) {
  TensorSources tensors = open_safetensors(file).tensors;
  take_state(tensors);
  return only_finite<InputError>(std::move(tensors));
}

CheckpointSources detail::open_as_checkpoint(const fs::path& file, const Architecture& architecture, Scale scale) {
  TensorSources weights = open_state_dict(file);
  architecture.output();  // refuses one that leaves its shapes to the data
  const bool is_double =
      std::ranges::any_of(weights, [](const auto& named) { return named.second.dtype == DType::f64; });
  return {{architecture, Preprocessing(spec_of(architecture), scale), {}, is_double ? Precision::f64 : Precision::f32},
          std::move(weights),
          {},
          file};
}

Checkpoint read_checkpoint(const fs::path& file) { return in_memory(open_checkpoint(file)); }

StateDict read_weights(const fs::path& file) {
  const TensorSources weights = open_state_dict(file);
  require_room_for(file, weights);
  return explained(file.string(), [&] { return read_whole(weights); });
}

Checkpoint import_weights(const fs::path& file, const Architecture& architecture, Scale scale) {
  return in_memory(open_as_checkpoint(file, architecture, scale));
}

void write_weights(const fs::path& file, const StateDict& weights) {
  write_safetensors(file, content_for(file, sources_of(weights)));
}

void write_checkpoint(const fs::path& file, const Checkpoint& checkpoint) {
  stream_checkpoint(file, {checkpoint, sources_of(checkpoint.weights),
                           checkpoint.run ? sources_of(checkpoint.run->state.optimizer) : TensorSources()});
}

void detail::stream_checkpoint(const fs::path& file, const CheckpointSources& sources) {
  const Checkpoint& checkpoint = sources.checkpoint;
  Safetensors content = content_for(file, sources.weights);
  content.metadata.insert({{"yoke.format", std::string(format)},
                           {"yoke.model", to_json(checkpoint.architecture)},
                           {"yoke.dtype", std::string(to_string(checkpoint.precision))},
                           {"yoke.preprocessing", checkpoint.preprocessing.to_json()},
                           {"yoke.classes", dump(checkpoint.preprocessing.classes())}});
  if (const auto& run = checkpoint.run) {
    add_state(content.tensors, sources.optimizer);
    content.metadata["yoke.options"] = dump(run->flags);
    json position{{"step", run->state.step},
                  {"loss_sum", run->state.loss_sum},
                  {"correct", run->state.correct},
                  {"samples", run->samples},
                  {"fingerprint", run->fingerprint}};
    if (run->best) position["best_epoch"] = run->best->epoch, position["best_value"] = run->best->value;
    if (!run->validation_fingerprint.empty()) position["validation_fingerprint"] = run->validation_fingerprint;
    content.metadata["yoke.position"] = dump(position);
  }
  write_safetensors(file, content);
}

bool detail::is_checkpoint(const fs::path& file) { return open_safetensors(file).metadata.contains("yoke.format"); }

std::optional<std::string> detail::find_not_finite(const TensorSources& tensors) {
  for (const auto& [name, source] : tensors) {
    bool all_finite = true;
    for_each_piece(source, [&](Index, const Array& piece) { all_finite = all_finite && is_finite(piece); });
    if (!all_finite) return name;
  }
  return std::nullopt;
}

}  // namespace yoke
