#pragma once

#include <functional>

#include "yoke/data/preprocessing/image.hpp"
#include "yoke/data/preprocessing/label_map.hpp"
#include "yoke/data/preprocessing/scale_plan.hpp"
#include "yoke/data/preprocessing/table_features.hpp"
#include "yoke/data/preprocessing/target_scale.hpp"

namespace yoke::detail::io {

/// The content of a Preprocessing: the one schema that training learns, and to which all later data is converted.
struct Recipe {
  ModelSpec model;
  bool fitted = false;  ///< false for bare weights, where the rest is only what the model file states
  TableSchema table;
  Shape stored_sample;           ///< the shape that training samples had before they were given the model's
  std::optional<Layout> layout;  ///< of those, if the user stated it
  bool has_lengths = false;      ///< whether they were padded sequences
  bool had_image_files = false;
  Resize resize;
  LabelMap labels;
  ScalePlan scale;
  std::vector<ScalePlan> input_ranges;  ///< what each of several inputs was like, if `scale` joins their scalings
  TargetScale targets;
};

/// What the model file and the option `scale` state.
Recipe stated_recipe(const ModelSpec& model, Scale scale);

/// Whether the features are tokens, which mean the same whatever their type and range.
bool leaves_tokens_alone(const Recipe& recipe);

std::string to_json(const Recipe& recipe);
Recipe recipe_from_json(std::string_view text);

/// The shape to which pictures are converted. `first` gives that of the first one, in case nothing else says.
Shape image_shape(const Recipe& recipe, const std::string& name, const std::function<Shape()>& first);

/// The shape of one sample as it is stored, with a table's categories expanded and a picture's channels first.
Shape stored_shape(const Recipe& recipe, const Samples& samples);

// The steps that all data takes, in this order.

/// Turns the table of `samples`, if it has one, into features and labels.
void take_columns(const Recipe& recipe, const Request& request, Samples& samples, Notes& notes);
/// Fills gaps and gives features the model's shape. Image files, categories and token files are left streamed.
Shaped shape_samples(const Recipe& recipe, const Samples& samples, std::optional<Layout> layout, Notes& notes);
/// Takes these parts of one source into memory, unless they are to be streamed.
void settle_streaming(Streaming streaming, std::initializer_list<Shaped*> parts, Notes& notes);
/// Adds the scaling and the class names, and scales the targets.
Dataset finish(const Recipe& recipe, const Shaped& shaped, Notes& notes);

/// Each of a model's named inputs in its own shape.
std::vector<Shaped> shape_inputs(const Recipe& recipe, const Samples& samples, std::optional<Layout> layout);

/// Refuses NaN and infinity, other than in the padding of sequences, where zeros replace them.
void require_finite(const std::string& name, const Array& features, const Array& lengths);

}  // namespace yoke::detail::io
