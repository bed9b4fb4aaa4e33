#pragma once

#include <cstdint>

#include "yoke/data/preprocessing.hpp"
#include "yoke/data/source.hpp"

namespace yoke {

struct LoadOptions {
  std::filesystem::path test;  ///< by default, the test split beside the training samples
  std::filesystem::path test_labels;
  std::optional<Index> limit;  ///< keep only the first training samples
  double validation = 0;       ///< the fraction of those to hold out, class by class
  std::uint64_t seed = 0;      ///< of that choice
  Scale scale = Scale::automatic;
  /// Samples to validate on, in place of a fraction. By default, the validation split beside the training samples.
  std::filesystem::path validation_path;
  /// That of the weights which the training starts from. The data is converted to it, and only what no longer suits
  /// is fitted anew: the classes if there are new ones, and the scaling if `scale` or the model file asks for another.
  std::optional<Preprocessing> earlier;
};

struct TrainingData {
  Dataset train;
  Dataset validation;  ///< empty if there is none
  Dataset test;        ///< empty if there is none
  Preprocessing preprocessing;
  std::string fingerprint;  ///< a checksum of `train`, by which a resumed run notices other data
  Notes notes;
  bool has_new_outputs = false;        ///< whether the outputs stand for other classes or targets than `earlier` had
  std::string validation_fingerprint;  ///< that of `validation`, unless it was held out of `train`
};

/// Reads data to train `model` on, and fits the preprocessing to the training samples. Its `model()` has the input and
/// the outputs that `model` left out.
TrainingData load_training(const DataSource& source, const ModelSpec& model, const LoadOptions& options = {});

/// Where a sample came from.
struct Origin {
  std::string input;  ///< a file
  Index row = 0;      ///< among that file's samples, from 0
  bool is_image = false;
  std::string id;  ///< as its table spells it
};

struct LoadedData {
  Dataset data;
  std::vector<Origin> origins;  ///< one per sample, except of a corpus
  Notes notes;
  std::optional<std::string> id_column;  ///< the name of the column that the ids come from
};

/// Reads labelled samples to evaluate a model on. Unless `source` chooses a split, that is its test split, or else its
/// validation split, and never its training split.
LoadedData load_labelled(const DataSource& source, const Preprocessing& preprocessing);

/// As `load_labelled`, for prediction: labels may be absent, and are not looked at.
LoadedData load_inputs(const DataSource& source, const Preprocessing& preprocessing);

}  // namespace yoke
