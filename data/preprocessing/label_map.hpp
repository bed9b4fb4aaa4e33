#pragma once

#include "yoke/data/preprocessing/samples.hpp"

namespace yoke::detail::io {

/// How labels become a model's targets.
struct LabelMap {
  std::vector<std::string> classes;  ///< names by output index
  bool by_name = false;              ///< whether the training labels were text
  std::vector<double> numbers;       ///< the label of each output, if they were numbers other than its index
  std::vector<std::string> columns;  ///< the names of the labels' columns, in the order of the outputs, if they had any
};

/// The names of the columns that the outputs learnt. Without `columns`, they are the classes that the data gave.
const std::vector<std::string>& columns_of(const LabelMap& map, const ModelSpec& model);

/// The map that the model file alone gives.
LabelMap stated_label_map(const ModelSpec& model);
LabelMap fit_label_map(const Labels& labels, const ModelSpec& model, Notes& notes);

/// The rows whose label is not missing. A mark such as NA is a label if it is one of the `classes`.
std::vector<Index> labelled_rows(const Labels& labels, std::span<const std::string> classes);
/// Leaves out the other rows.
void drop_unlabelled(Samples& samples, std::span<const std::string> classes, Notes& notes);

/// The number of outputs that a classifier of these labels would have, or none if they are not classes.
std::optional<Index> implied_classes(const Labels& labels);
/// Gives a model that left out its input or its outputs those outputs that the labels call for.
void fit_outputs(const Labels& labels, ModelSpec& model);

}  // namespace yoke::detail::io
