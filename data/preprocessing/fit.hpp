#pragma once

#include "yoke/data/preprocessing/recipe.hpp"

namespace yoke::detail::io {

/// Learns a recipe from training samples, through these calls in their order. What an earlier recipe has learnt is
/// kept, as far as it suits the model and the labels.
class RecipeFitter {
 public:
  RecipeFitter(const ModelSpec& model, Scale scale, const std::optional<Preprocessing>& earlier);

  /// Converts a table to features and labels.
  void take_columns(const Request& request, Samples& samples, Notes& notes);
  /// Settles the model's shapes and classes, and gives the samples their targets.
  void take_labels(Samples& samples, std::optional<Layout> layout, Notes& notes);
  /// These two must be given the training samples alone.
  void take_fills(const Samples& train);
  void take_scales(const Samples& train, const Shaped& shaped);

  const Recipe& recipe() const { return recipe_; }
  bool has_new_outputs() const { return has_new_outputs_; }

 private:
  bool keeps_labels(const Samples& samples) const;
  void fit_input(const Samples& samples, std::optional<Layout> layout, Notes& notes);

  const Recipe stated_;
  std::optional<Recipe> earlier_;
  Recipe recipe_;
  bool keeps_scale_ = false, keeps_columns_ = false, has_new_outputs_ = false;
};

}  // namespace yoke::detail::io
