#include "yoke/data/preprocessing/fit.hpp"

#include <fmt/core.h>

#include "yoke/data/formats/cells.hpp"
#include "yoke/data/preprocessing/names.hpp"
#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/data/preprocessing/targets.hpp"
#include "yoke/data/streaming/image_files.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail::io {
namespace {

/// Whether what was learnt for one input holds for another. Scaling by channel does not depend on an image's size.
bool carries_over(const Recipe& earlier, const Shape& input) {
  const Shape& before = earlier.model.input;
  return input.rank() == 0 || input == before ||
         (input.rank() == 3 && before.rank() == 3 && input[0] == before[0] && earlier.stored_sample.rank() == 3);
}

/// Whether the labels are in other columns than an earlier model's, and so stand for something else. A renamed column
/// of classes does so only if the model has names that it does not use.
bool mean_otherwise(const Labels& labels, const LabelMap& map, const ModelSpec& model) {
  const std::vector<std::string>& known = columns_of(map, model);
  if (labels.columns.empty() || labels.columns.size() != known.size() || are_same_columns(known, labels.columns))
    return false;
  if (model.task == TargetKind::regress || known.size() > 1) return true;
  const NameIndex classes(map.classes);
  return map.by_name && std::ranges::any_of(labels.words, [&](const std::string& word) { return !classes.find(word); });
}

/// Cells that were read as text only because an earlier model's classes were words become numbers again.
void read_as_numbers(Labels& labels) {
  if (labels.numbers || labels.lines.empty()) return;
  std::vector<double> numbers;
  for (const std::string& word : labels.words) {
    const std::optional<double> number = read_plain_number(word);
    if (!number) return;
    numbers.push_back(*number);
  }
  labels.numbers = Array({labels.size(), 1}, numbers);
  labels.words.clear();
}

/// The scaling of each named input on its own, as one mean and deviation for every value of the joined sample.
void fit_joined_scale(Scale scale, const std::vector<Shaped>& inputs, Recipe& recipe) {
  ScalePlan& joined = recipe.scale = {.scale = Scale::standard, .full_scale = 0};
  for (const Shaped& input : inputs) {
    ScalePlan& plan = recipe.input_ranges.emplace_back(fit_scale({.scale = scale}, input));
    const Shape sample = input.data.features.shape().sample();
    const Index run = sample.rank() == 3 && !input.is_flat ? sample[1] * sample[2] : 1;
    for (Index i = 0; i < sample.size(); ++i) {
      joined.mean.push_back(plan.mean.empty() ? 0 : plan.mean[i / run % plan.mean.size()]);
      joined.std.push_back(plan.scale == Scale::pixels ? plan.white
                           : plan.std.empty()          ? 1
                                                       : plan.std[i / run % plan.std.size()]);
    }
    plan.mean = plan.std = {};
  }
}

}  // namespace

RecipeFitter::RecipeFitter(const ModelSpec& model, Scale scale, const std::optional<Preprocessing>& earlier)
    : stated_(stated_recipe(model, scale)), recipe_(stated_) {
  if (!earlier || !earlier->recipe().fitted) return;
  const Recipe& before = earlier_.emplace(earlier->recipe());
  if (!carries_over(before, model.input) || before.model.inputs != model.inputs) return;
  recipe_ = before;
  recipe_.model = model;
  if (model.input.rank() == 0) recipe_.model.input = before.model.input;
  if (!model.preprocess.empty()) recipe_.resize = stated_.resize;
  const ScalePlan& asked = stated_.scale;
  keeps_scale_ = (asked.scale == Scale::automatic || asked.scale == before.scale.scale) &&
                 (model.preprocess.empty() || asked.invert == before.scale.invert) &&
                 (asked.mean.empty() || asked.mean == before.scale.mean) &&
                 (asked.std.empty() || asked.std == before.scale.std);
  if (!keeps_scale_) recipe_.input_ranges.clear();
}

void RecipeFitter::take_columns(const Request& request, Samples& samples, Notes& notes) {
  if (!samples.table) return;
  keeps_columns_ = !recipe_.table.columns.empty();
  recipe_.table =
      keeps_columns_ ? convert_table(recipe_.table, request, samples, notes) : fit_table(request, samples, notes);
}

bool RecipeFitter::keeps_labels(const Samples& samples) const {
  const ModelSpec &before = earlier_->model, &model = recipe_.model;
  const bool is_complete = stated_.model.input.rank() > 0 && model.outputs > 0;
  if (model.task != before.task || (model.outputs > 0 && model.outputs != before.outputs) ||
      (is_complete && model.output.rank() != before.output.rank()) ||
      (!model.classes.empty() && model.classes != earlier_->labels.classes))
    return false;
  if (mean_otherwise(samples.labels, earlier_->labels, before)) return false;
  try {
    targets_from(samples, earlier_->labels, is_complete ? model : before);
    return true;
  } catch (const InputError&) {
    return false;  // they are new; if they are faulty, fitting them will say so
  }
}

void RecipeFitter::fit_input(const Samples& samples, std::optional<Layout> layout, Notes& notes) {
  ModelSpec& model = recipe_.model;
  if (samples.features) {
    const Shape stored = stored_shape(recipe_, samples);
    const bool is_last = stored.rank() == 3 && (layout ? layout == Layout::hwc : looks_channels_last(stored));
    model.input = is_last ? as_planes(stored) : stored.rank() == 0 ? Shape{1} : stored;
    if (model.takes_images && stored.rank() == 2) model.input = stored.batched(1);
    if (model.takes_images && stored.rank() == 1) model.input = square_image(stored[0]).value_or(stored);
    if (samples.lengths && stored.rank() <= 2) model.input = {any_steps, stored.rank() == 2 ? stored[1] : 1};
  } else {
    constexpr Index most_surveyed = 256;
    std::vector<Index> some = indices(std::min(samples.size(), most_surveyed));
    for (Index& n : some) n = n * samples.size() / std::ssize(some);
    model.input = survey_pictures(samples.images.selected(some)).shape;
  }
  notes.remarks.push_back(fmt::format("the model's input is {}, as the data has it", to_string(model.input)));
}

void RecipeFitter::take_labels(Samples& samples, std::optional<Layout> layout, Notes& notes) {
  ModelSpec& model = recipe_.model;
  drop_unlabelled(samples, recipe_.fitted ? recipe_.labels.classes : model.classes, notes);
  if (samples.format == "csv" && samples.features.size() == 0) require_variation(recipe_.table, samples);
  if (model.input.rank() == 0) fit_input(samples, layout, notes);
  const bool is_complete = stated_.model.input.rank() > 0 && model.outputs > 0;

  if (samples.is_corpus()) {
    if (model.outputs == 0) model.output[1] = model.outputs = model.tokens;
    recipe_.labels = stated_label_map(model);
  } else if (earlier_ && keeps_labels(samples)) {
    model.outputs = earlier_->model.outputs;
    if (!is_complete) model.output = earlier_->model.output;
    recipe_.labels = earlier_->labels;
    if (samples.labels.columns.size() == 1) recipe_.labels.columns = if_distinct(samples.labels.columns);
    recipe_.targets = earlier_->targets;
  } else {
    has_new_outputs_ = earlier_.has_value();
    if (recipe_.labels.by_name) read_as_numbers(samples.labels);
    if (!is_complete) fit_outputs(samples.labels, model);
    recipe_.labels = fit_label_map(samples.labels, model, notes);
  }
  if (!samples.is_corpus()) samples.targets = targets_from(samples, recipe_.labels, model);
  recipe_.table.order_labels(recipe_.labels.columns);
  samples.labels = {};
  if (samples.format == "csv") require_variation(recipe_.table, samples);

  // The model file's mean and std can be checked only against a whole model.
  stated_recipe(model, Scale::automatic);
  recipe_.has_lengths = static_cast<bool>(samples.lengths);
  // A flat model keeps the order of its first training, to which later images are converted.
  if (recipe_.fitted && model.input == earlier_->model.input && !(layout && model.input.rank() == 3)) return;
  recipe_.layout = layout;
  recipe_.had_image_files = !samples.images.empty();
  recipe_.stored_sample = stored_shape(recipe_, samples);
}

void RecipeFitter::take_fills(const Samples& train) {
  if (train.format == "csv" && !keeps_columns_) fit_fills(recipe_.table, train.features);
}

void RecipeFitter::take_scales(const Samples& train, const Shaped& shaped) {
  const ScalePlan& asked = stated_.scale;
  // Floats that were left alone say nothing of other data, unless their range is known.
  if (recipe_.scale.expects_small && !recipe_.scale.full_scale &&
      (shaped.source != Shaped::array || !is_floating(shaped.data.features.dtype())))
    keeps_scale_ = false;
  if (leaves_tokens_alone(stated_)) {
    recipe_.scale = asked;
  } else if (!keeps_scale_) {
    const bool by_input = !train.inputs.empty() && asked.mean.empty() && asked.std.empty();
    if (by_input) {
      fit_joined_scale(asked.scale, shape_inputs(recipe_, train, std::nullopt), recipe_);
    } else {
      recipe_.scale = fit_scale(asked, shaped);
    }
    // Random samples stand in for any data, images among them.
    if (train.format == "synthetic") recipe_.scale.full_scale.reset();
  }
  if (!earlier_ || has_new_outputs_) {
    const bool scales = recipe_.model.task == TargetKind::regress &&
                        (asked.scale == Scale::automatic || asked.scale == Scale::standard);
    recipe_.targets = scales ? fit_target_scale(shaped.data, recipe_.model) : TargetScale{};
  }
  recipe_.fitted = true;
}

}  // namespace yoke::detail::io
