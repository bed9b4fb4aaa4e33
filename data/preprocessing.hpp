#pragma once

#include <filesystem>
#include <memory>
#include <string_view>
#include <variant>

#include "yoke/data/dataset.hpp"
#include "yoke/data/preprocessing/model_spec.hpp"

namespace yoke {

namespace detail::io {
struct Recipe;
}

/// How feature values are scaled.
enum class Scale {
  automatic,  ///< one of the others, chosen from the data
  none,
  pixels,    ///< divided by the value of white
  standard,  ///< to mean 0 and deviation 1 on the training samples
};

/// One cell of a table's row. Text is read as a file's cell would be, and NaN is a missing value.
using Cell = std::variant<double, std::string>;

/// Everything that stands between a user's data and a model: columns and their categories, classes, shapes, image
/// conversion and scaling. `load_training` fits it, and every other path applies it. It never changes, so threads may
/// share it.
class Preprocessing {
 public:
  /// For weights that were trained elsewhere: only what `model` and `scale` state. `scale` wins over the model file.
  explicit Preprocessing(const ModelSpec& model, Scale scale = Scale::automatic);
  explicit Preprocessing(detail::io::Recipe recipe);

  static Preprocessing from_json(std::string_view json);
  /// The same text for the same preprocessing; numbers survive exactly.
  std::string to_json() const;

  /// The model that it prepares data for.
  const ModelSpec& model() const;
  /// Names by output index. Empty for regression; two for a binary classifier with one output and text labels.
  const std::vector<std::string>& classes() const;

  /// One sample from an image file.
  Dataset image(const std::filesystem::path& file) const;
  /// One sample from a u8 or u16 image [height, width] or [height, width, 1 to 4 channels] of any size.
  Dataset image(const Array& pixels) const;
  /// One sample from the cells of the training table's feature columns, or of all its columns.
  Dataset row(const std::vector<Cell>& cells) const;
  /// Samples along the first axis, as if they came from an npy file.
  Dataset samples(const Array& features) const;

  /// A model's outputs [N, outputs], or the targets of a Dataset, as f64 in the units of the user's targets.
  Array in_target_units(const Array& outputs) const;

  const detail::io::Recipe& recipe() const { return *recipe_; }

 private:
  std::shared_ptr<const detail::io::Recipe> recipe_;
};

}  // namespace yoke
