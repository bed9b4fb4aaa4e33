#pragma once

#include <functional>

#include "yoke/data/preprocessing/columns.hpp"
#include "yoke/data/preprocessing/image.hpp"
#include "yoke/data/preprocessing/label_map.hpp"
#include "yoke/data/preprocessing/scale_plan.hpp"

namespace yoke::detail::io {

/// The content of a Preprocessing.
struct Recipe {
  ModelSpec model;
  bool fitted = false;  ///< false for bare weights, where the rest is only what the model file states
  ColumnPlan columns;   ///< empty unless the model was trained on a table
  Shape stored_sample;  ///< the shape that training samples had before they were flattened
  std::optional<Layout> layout;
  Resize resize = Resize::stretch;
  LabelMap labels;
  ScalePlan scale;
  Moments targets;  ///< empty unless regression targets are standardised
};

/// What the model file and the option `scale` state.
Recipe stated_recipe(const ModelSpec& model, Scale scale);

std::string to_json(const Recipe& recipe);
Recipe recipe_from_json(std::string_view text);

/// The shape to which pictures are converted. `first` gives that of the first one, in case nothing else says.
Shape image_shape(const Recipe& recipe, const std::string& name, const std::function<Shape()>& first);
Shape image_shape(const Recipe& recipe, const Samples& samples);

/// Turns the table of `samples`, if it has one, into features and labels.
void take_columns(const Recipe& recipe, const DataSource& source, bool labelled, Samples& samples, Notes& notes);

/// Gives features the model's shape. Image files are left streamed. Targets and scaling are left empty.
Shaped shape_samples(const Recipe& recipe, const Samples& samples, std::optional<Layout> layout);

/// Adds the scaling, the class names and the standardisation of targets: the last step of every path.
Dataset finish(const Recipe& recipe, const Shaped& shaped, Notes& notes);

/// Refuses NaN and infinity, other than in the padding of sequences, where zeros replace them.
void require_finite(const std::string& name, const Array& features, const Array& lengths);

}  // namespace yoke::detail::io
