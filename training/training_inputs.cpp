#include "yoke/training/training_inputs.hpp"

#include <fmt/core.h>

#include "yoke/data/formats/text.hpp"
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
  if (task == TargetKind::regress || data.train.size() < 2 || source.path.string().starts_with(spellings::synthetic))
    return;
  const std::size_t each = task == TargetKind::classify ? sizeof(std::int32_t) : targets.rows(0, 1).bytes().size();
  if (!std::ranges::equal(targets.bytes().subspan(each), targets.bytes().first(targets.bytes().size() - each))) return;
  const std::string name =
      task == TargetKind::classify ? " " + io::in_quotes(data.train.classes[targets.as<std::int32_t>()[0]]) : "";
  throw InputError(fmt::format("{}: every training sample has the one class{}, but a classifier needs two or more",
                               source.path.string(), name));
}

}  // namespace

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

TrainingInputs::TrainingInputs(const Architecture& stated, const RunOptions& options, const CheckpointSources* resumed)
    : architecture_(stated), weights_name_(resumed ? resumed->origin : options.init.string()) {
  LoadOptions load = options.load;
  if (resumed) {
    const Checkpoint& earlier = resumed->checkpoint;
    architecture_ = completed_like(stated, earlier.architecture);
    require_same_model(earlier, architecture_);
    weights_ = resumed->weights;
    load.earlier = earlier.preprocessing;
  } else if (!options.init.empty()) {
    weights_ = open_state_dict(options.init);
    if (is_checkpoint(options.init)) load.earlier = open_checkpoint(options.init).checkpoint.preprocessing;
  }

  data_ = load_training(options.source, spec_of(architecture_), load);
  for (Dataset* part : {&data_->train, &data_->validation, &data_->test}) part->constant = true;
  architecture_ = completed_by(architecture_, data_->preprocessing);
  if (resumed) {
    require_same_data(resumed->checkpoint, *data_);
    return;
  }
  require_two_classes(*data_, options.source);
  if (weights_) drop_unsuitable_head();
}

void TrainingInputs::drop_unsuitable_head() {
  const auto head = architecture_.head();
  if (!head) return;
  const std::string prefix = head->name + ".";
  const auto weight = weights_->find(prefix + "weight");
  if (!data_->has_new_outputs && weight != weights_->end() && weight->second.row_count() == head->units) return;
  const auto in_head = [&](const auto& named) { return named.first.starts_with(prefix); };
  if (std::ranges::all_of(*weights_, in_head)) {
    throw InputError(fmt::format(
        "{}: its one layer was trained for other outputs, so no weights are left to start from", weights_name_));
  }
  std::erase_if(*weights_, in_head);
  new_head_ = prefix;
  data_->notes.remarks.push_back(
      fmt::format("layer {} (dense) starts afresh, as {} has no weights for these outputs", head->name, weights_name_));
}

Model TrainingInputs::first_model(const Runtime& runtime, const ModelOptions& options) const {
  Model model(runtime, architecture_, options);
  if (!weights_) return model;
  TensorSources weights = *weights_;
  for (const auto& [name, values] : new_head_ ? model.sources() : TensorSources()) {
    if (name.starts_with(*new_head_)) weights.emplace(name, source_of(read_whole(values)));
  }
  explained(weights_name_, [&] { model.load(weights); });
  return model;
}

}  // namespace yoke::detail
