#include "yoke/data/preprocessing/recipe.hpp"

#include <cmath>

#include <fmt/core.h>

#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/data/streaming/image_files.hpp"

namespace yoke::detail::io {
namespace {

/// Whether a flat model was trained on the values of channels-last images, in their stored order.
bool flattens_channels_last(const Recipe& recipe) {
  return recipe.model.input.rank() == 1 && recipe.layout != Layout::hwc && looks_channels_last(recipe.stored_sample);
}

Array standardised(const Array& targets, const Moments& moments) {
  const Array result(DType::f64, targets.shape());
  for (Index i = 0; i < targets.size(); ++i) {
    const Index output = i % moments.mean.size();
    result.as<double>()[i] = (targets.as<double>()[i] - moments.mean[output]) / moments.std[output];
  }
  return result;
}

}  // namespace

Shape image_shape(const Recipe& recipe, const std::string& name, const std::function<Shape()>& first) {
  const Shape& input = recipe.model.input;
  const Shape& stored = recipe.stored_sample;
  std::vector<Shape> candidates;
  if (input.rank() == 3) candidates = {input};
  if (input.rank() == 2) candidates = {{1, input[0] == any_steps ? input[1] : input[0], input[1]}};
  if (input.rank() == 1) {
    if (stored.rank() == 2) candidates.push_back(stored.batched(1));
    if (stored.rank() == 3) {
      const bool is_last = recipe.layout == Layout::hwc || looks_channels_last(stored);
      candidates.push_back(is_last ? Shape{stored[2], stored[0], stored[1]} : stored);
    }
    const Shape picture = first();
    for (const Index channels : {1, 3}) candidates.push_back({channels, picture[0], picture[1]});
    if (const auto square = square_image(input[0])) candidates.push_back(*square);
    std::erase_if(candidates, [&](const Shape& shape) { return shape.size() != input[0]; });
  }
  for (const Shape& shape : candidates) {
    if (shape[0] == 1 || shape[0] == 3) return shape;
  }
  const Shape picture = first();
  refuse(name, fmt::format("an image of shape {} does not fit the model's input {}; a model for images takes "
                           "[1 or 3 channels, height, width]",
                           to_string({picture[2], picture[0], picture[1]}), to_string(input)));
}

Shape image_shape(const Recipe& recipe, const Samples& samples) {
  return image_shape(recipe, samples.name, [&] { return read_picture(samples.images[0]).shape(); });
}

void take_columns(const Recipe& recipe, const DataSource& source, bool labelled, Samples& samples, Notes& notes) {
  if (!samples.table) return;
  if (!recipe.columns.empty()) return apply_columns(recipe.columns, source, labelled, samples, notes);

  const Shape& input = recipe.model.input;
  LabelSearch search{.may_guess = recipe.model.task != TargetKind::regress};
  if (!labelled) search.unlabelled_width = input[0] == any_steps ? samples.table->width() : input.size();
  const ColumnPlan plan = plan_columns(*samples.table, source, search, notes);
  for (Index column = 0; column < std::ssize(plan); ++column) {
    if (plan[column].categories.empty()) continue;
    refuse(samples.table->place(*samples.table->columns[column].first_word(), column),
           "holds text, but the model has no stored categories for it");
  }
  apply_columns(plan, source, labelled, samples, notes);
}

Shaped shape_samples(const Recipe& recipe, const Samples& samples, std::optional<Layout> layout) {
  const Shape& input = recipe.model.input;
  Shaped shaped{.name = samples.name, .full_scale = samples.full_scale};
  Array features = samples.features;
  std::shared_ptr<const ImageFiles> files;
  if (samples.format == "images") {
    shaped.source = Shaped::images;
    if (!features) {
      const ImageFiles::Form form{image_shape(recipe, samples), recipe.resize, depth_of(samples.images),
                                  flattens_channels_last(recipe)};
      files = std::make_shared<ImageFiles>(samples.images, form);
      features = Array(form.dtype, form.planes.batched(0));
    }
    if (flattens_channels_last(recipe)) features = transposed(features, std::array{0, 2, 3, 1});
    layout = Layout::chw;
  } else if (samples.format == "csv") {
    shaped.source = Shaped::table;
  }

  const Shape sample = features.shape().sample();
  shaped.is_flat = squeezed(sample).rank() <= 1;
  if (!layout && sample == recipe.stored_sample) layout = recipe.layout;
  shaped.data = {
      .features = fit_shape(samples.name, features, input, layout), .lengths = samples.lengths, .stream = files};
  if (samples.lengths && (input.rank() != 2 || shaped.data.features.shape()[1] != sample[0])) {
    refuse(samples.name, fmt::format("has lengths for sequences of shape {}, which do not fit the model's input {}",
                                     to_string(sample), to_string(input)));
  }
  if (shaped.source == Shaped::array) require_finite(samples.name, shaped.data.features, samples.lengths);
  return shaped;
}

Dataset finish(const Recipe& recipe, const Shaped& shaped, Notes& notes) {
  const ScalePlan settled = recipe.fitted ? ScalePlan{} : settle_scale(recipe.scale, shaped);
  const ScalePlan& plan = recipe.fitted ? recipe.scale : settled;
  check_range(plan, shaped, notes);
  Dataset data = shaped.data;
  data.scaling = scaling_of(plan, shaped);
  data.classes = recipe.labels.classes;
  if (data.targets && !recipe.targets.mean.empty()) data.targets = standardised(data.targets, recipe.targets);
  return data;
}

void require_finite(const std::string& name, const Array& features, const Array& lengths) {
  const Index size = features.shape().sample().size();
  visit_dtype(features.dtype(), [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      const std::span<T> values = features.as<T>();
      for (Index i = 0; i < std::ssize(values); ++i) {
        if (std::isfinite(values[i])) continue;
        const bool is_padding =
            lengths && i % size >= lengths.as<std::int32_t>()[i / size] * (size / features.shape()[1]);
        if (!is_padding) refuse(fmt::format("{}, sample {}, value {}", name, i / size, i % size), "is NaN or infinite");
        values[i] = 0;
      }
    }
  });
}

}  // namespace yoke::detail::io
