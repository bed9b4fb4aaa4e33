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
};

struct TrainingData {
  Dataset train;
  Dataset validation;  ///< empty unless asked for
  Dataset test;        ///< empty if there is none
  Preprocessing preprocessing;
  std::string fingerprint;  ///< a checksum of `train`, by which a resumed run notices other data
  Notes notes;
};

/// Reads data to train `model` on, and fits the preprocessing to the training samples.
TrainingData load_training(const DataSource& source, const ModelSpec& model, const LoadOptions& options = {});

/// Where a sample came from.
struct Origin {
  std::string input;  ///< a file
  Index row = 0;      ///< among that file's samples, from 0
  bool is_image = false;
};

struct LoadedData {
  Dataset data;
  std::vector<Origin> origins;  ///< one per sample
  Notes notes;
};

/// Reads labelled samples to evaluate a model on: the test split, if `source` holds both and does not choose.
LoadedData load_labelled(const DataSource& source, const Preprocessing& preprocessing);

/// As `load_labelled`, for prediction: labels may be absent, and are not looked at.
LoadedData load_inputs(const DataSource& source, const Preprocessing& preprocessing);

}  // namespace yoke
