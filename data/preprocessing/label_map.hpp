#pragma once

#include "yoke/data/preprocessing/model_spec.hpp"
#include "yoke/data/preprocessing/samples.hpp"

namespace yoke::detail::io {

/// How labels become a model's targets.
struct LabelMap {
  std::vector<std::string> classes;  ///< names by output index
  bool by_name = false;              ///< whether the training labels were text
  Index first = 0;                   ///< the whole-number label of output 0
};

/// The map that the model file alone gives.
LabelMap stated_label_map(const ModelSpec& model);
LabelMap fit_label_map(const Labels& labels, const ModelSpec& model, Notes& notes);

/// i32 [N] for classification, and f64 [N, outputs] otherwise.
Array targets_from(const Labels& labels, const LabelMap& map, const ModelSpec& model);

/// The number of outputs that a classifier of these labels would have, or none if they are not classes.
std::optional<Index> implied_classes(const Labels& labels);

}  // namespace yoke::detail::io
