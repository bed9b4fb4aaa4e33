#pragma once

#include "yoke/training/predictor.hpp"
#include "yoke/training/scores.hpp"

/// A trained model on the user's files: what `yoke eval` and `yoke predict` do.
namespace yoke {

struct InferenceJob {
  std::filesystem::path checkpoint;
  std::filesystem::path model_file;  ///< for bare weights
  Flags flags;                       ///< for the data, such as "data" and "header"; "scale" for bare weights
  bool invert = false;               ///< whether the inputs have black and white the other way round
  /// Told what was read, before the model runs. Optional.
  std::function<void(const Notes&)> notes;
};

struct EvaluationReport {
  Scores scores;
  std::vector<std::string> classes;  ///< of the confusion matrix
  bool emulated;
};

/// Scores the model on the labelled samples that the flag "data" names.
EvaluationReport evaluate_files(const InferenceJob& job);

struct PredictionReport {
  bool picks_several;                ///< whether each output is a label of its own
  std::vector<std::string> classes;  ///< by output
  std::vector<Origin> origins;
  std::vector<Prediction> predictions;  ///< one for each origin, in the order of the inputs
  bool emulated;
  /// Set if the inputs were prompts. A prediction's `values` are then the tokens that follow its prompt, and after a
  /// text its `name` has them as bytes.
  bool continues_prompts = false;
};

/// A model that predicts tokens goes on with a text or a list of them, under the flags "length", "temperature" and
/// "seed". With `out`, also writes that file: the predictions as a table if it is called *.csv, and otherwise the last
/// layer's outputs in NumPy's format. Given `take`, the predictions go there a part at a time, and are not kept or
/// returned.
PredictionReport predict_files(const InferenceJob& job, std::span<const std::filesystem::path> inputs,
                               const std::filesystem::path& out = {},
                               const std::function<void(const PredictionReport&)>& take = {});

}  // namespace yoke
