#include "yoke/training/training_inputs.hpp"

#include <fstream>

#include <fmt/core.h>

#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/recipe.hpp"
#include "yoke/data/streaming/token_rows.hpp"
#include "yoke/layers/join.hpp"
#include "yoke/layers/transformer.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/explained.hpp"
#include "yoke/runtime/support/spellings.hpp"
#include "yoke/training/checkpoint_checks.hpp"
#include "yoke/training/resume.hpp"

namespace yoke::detail {
namespace {

/// A classifier of one class is always right, and has learnt nothing.
void require_two_classes(const TrainingData& data, const DataSource& source) {
  const Array& targets = data.train.targets;
  const TargetKind task = data.preprocessing.model().task;
  if (task == TargetKind::regress || !targets || data.train.size() < 2 ||
      source.path.string().starts_with(spellings::synthetic))
    return;
  const std::size_t each = task == TargetKind::classify ? sizeof(std::int32_t) : targets.rows(0, 1).bytes().size();
  if (!std::ranges::equal(targets.bytes().subspan(each), targets.bytes().first(targets.bytes().size() - each))) return;
  const std::string name =
      task == TargetKind::classify ? " " + io::in_quotes(data.train.classes[targets.as<std::int32_t>()[0]]) : "";
  throw InputError(fmt::format("{}: every training sample has the one class{}, but a classifier needs two or more",
                               source.path.string(), name));
}

/// A model that sees the next token learns only to copy it, with a loss that looks splendid.
void require_causal(const std::vector<Layer>& layers, const std::string& prefix = "") {
  for (const Layer& layer : layers) {
    const std::string name = prefix + (layer.name.empty() ? std::to_string(&layer - layers.data()) : layer.name);
    if (const auto* attention = layer.as<Attention>(); attention && !attention->causal) {
      throw InputError(fmt::format(
          R"(layer {} (attention) would see the tokens that the model is to predict; give it "causal": true)", name));
    }
    if (const auto* residual = layer.as<Residual>()) {
      require_causal(residual->layers, name + ".layers.");
      require_causal(residual->shortcut, name + ".shortcut.");
    }
  }
}

/// A safetensors file starts with its header's length, whose high bytes are zeros. No text does.
bool looks_like_safetensors(const std::filesystem::path& file) {
  std::array<char, 8> length{};
  return std::filesystem::is_regular_file(file) &&
         std::ifstream(file, std::ios::binary).read(length.data(), length.size()) &&
         std::string_view(length.data() + 4, 4) == std::string_view("\0\0\0\0", 4);
}

/// Whether the head gives the model's outputs, one for each class or value of a sample.
bool can_replace_head(const Architecture& architecture) {
  return architecture.head() && architecture.output() == Shape{architecture.head()->units};
}

}  // namespace

StatedModel::StatedModel(const std::filesystem::path& file, Flags& flags)
    : is_checkpoint(looks_like_safetensors(file)) {
  if (is_checkpoint && !detail::is_checkpoint(file))
    throw InputError(
        fmt::format("{} holds bare weights; name their model file, and pass them with --init", file.string()));
  if (is_checkpoint && !flags.emplace("init", file.string()).second)
    throw InputError(
        fmt::format("--init and the checkpoint {} both give the first weights; leave one out", file.string()));
  architecture = is_checkpoint ? open_checkpoint(file).checkpoint.architecture : read_model_file(file);
}

Architecture completed_by(const Architecture& stated, const Preprocessing& prepared) {
  if (stated.is_complete()) return stated;
  const ModelSpec& wanted = prepared.model();
  const Architecture whole = stated.completed(wanted.input, wanted.outputs);
  const ModelSpec got =
      explained(fmt::format("with the data's input {}", to_string(wanted.input)), [&] { return spec_of(whole); });
  if (got.outputs != wanted.outputs || got.output != wanted.output) {
    throw InputError(fmt::format(
        R"(the data calls for outputs {}, but the model gives {}; state its "input" and "units")",
        to_string(wanted.output.rank() > 0 ? wanted.output : Shape{wanted.outputs}), to_string(whole.output())));
  }
  return whole;
}

Architecture completed_like(const Architecture& stated, const Architecture& whole) {
  return stated.completed(whole.input, whole.head() ? whole.head()->units : 0);
}

TrainingInputs::TrainingInputs(const StatedModel& stated, const RunOptions& options, const CheckpointSources* resumed)
    : architecture_(stated.architecture), weights_name_(resumed ? resumed->origin : options.init.string()) {
  LoadOptions load = options.load;
  if (resumed) {
    const Checkpoint& earlier = resumed->checkpoint;
    if (stated.is_checkpoint && can_replace_head(architecture_)) {
      architecture_ = architecture_.with_head(0);
      architecture_.classes = earlier.architecture.classes;
    }
    architecture_ = completed_like(architecture_, earlier.architecture);
    require_same_model(earlier, architecture_);
    weights_ = resumed->weights;
    load.earlier = earlier.preprocessing;
  } else if (!options.init.empty()) {
    weights_ = open_state_dict(options.init);
    if (is_checkpoint(options.init)) load.earlier = open_checkpoint(options.init).checkpoint.preprocessing;
  }

  if (!resumed && stated.is_checkpoint && can_replace_head(architecture_)) {
    load_for_new_head(options.source, load);
  } else {
    data_ = load_training(options.source, spec_of(architecture_), load);
  }
  for (Dataset* part : {&data_->train, &data_->validation, &data_->test}) part->constant = true;
  architecture_ = completed_by(architecture_, data_->preprocessing);
  if (resumed) {
    require_same_data(resumed->checkpoint, *data_);
    return;
  }
  require_two_classes(*data_, options.source);
  if (io::corpus_of(data_->train)) require_causal(architecture_.layers);
  if (weights_) drop_unsuitable_head();
}

void TrainingInputs::load_for_new_head(const DataSource& source, const LoadOptions& load) {
  const bool has_classes = !architecture_.classes.empty();
  // A preprocessing that was fitted knows its classes, but a saved module's are only in its model.
  if (has_classes && !load.earlier->recipe().fitted) {
    try {
      data_ = load_training(source, spec_of(architecture_), load);
      return;
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the classes are new, or else it comes again
    }
  }
  architecture_ = architecture_.with_head(0);
  architecture_.classes.clear();
  data_ = load_training(source, spec_of(architecture_), load);
  data_->has_new_outputs |= has_classes && !load.earlier->recipe().fitted;
}

void TrainingInputs::drop_unsuitable_head() {
  const auto head = architecture_.head();
  if (!head) return;
  const auto weight = weights_->find(head->name_of("weight"));
  if (!data_->has_new_outputs && weight != weights_->end() && weight->second.row_count() == head->units) return;
  const auto in_head = [&](const auto& named) { return head->has(named.first); };
  if (std::ranges::all_of(*weights_, in_head)) {
    throw InputError(fmt::format(
        "{}: its one layer was trained for other outputs, so no weights are left to start from", weights_name_));
  }
  std::erase_if(*weights_, in_head);
  has_new_head_ = true;
  data_->notes.remarks.push_back(
      fmt::format("layer {} (dense) starts afresh, as {} has no weights for these outputs", head->name, weights_name_));
}

Model TrainingInputs::first_model(const Runtime& runtime, const ModelOptions& options) const {
  Model model(runtime, architecture_, options);
  if (!weights_) return model;
  TensorSources weights = *weights_;
  for (const auto& [name, values] : has_new_head_ ? model.sources() : TensorSources()) {
    if (architecture_.head()->has(name)) weights.emplace(name, source_of(read_whole(values)));
  }
  explained(weights_name_, [&] { model.load(weights); });
  return model;
}

}  // namespace yoke::detail
