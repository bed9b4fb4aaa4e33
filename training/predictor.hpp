#pragma once

#include <cmath>

#include "yoke/data/load.hpp"
#include "yoke/training/checkpoint.hpp"

namespace yoke {

/// What a model says about one sample.
struct Prediction {
  Index index = -1;          ///< of the likeliest class; -1 for regression
  std::string name;          ///< of that class
  double probability = NAN;  ///< of that class
  /// Every class's probability, or for regression the predicted values in the targets' units.
  std::vector<double> values;
};

/// Runs a trained model inside a program, preparing each input exactly as the training did.
///
/// Any number of threads may call it at once. It never calibrates, and uses no CPU time between calls. Each call throws
/// InputError for an input that does not suit the model.
class Predictor {
 public:
  /// Runs on the CPU workers if there are any: for a few samples, a GPU's start-up outweighs its speed.
  explicit Predictor(const std::filesystem::path& checkpoint);
  explicit Predictor(const Checkpoint& checkpoint);
  /// Runs on the devices that `runtime` allows.
  Predictor(const std::filesystem::path& checkpoint, const Runtime& runtime);
  Predictor(const Checkpoint& checkpoint, const Runtime& runtime);
  /// Shares the model's weights, and runs on its devices.
  Predictor(const Model& model, const Preprocessing& preprocessing);
  Predictor(Predictor&&) noexcept;
  Predictor& operator=(Predictor&&) noexcept;
  ~Predictor();

  /// A JPEG or PNG file.
  Prediction image(const std::filesystem::path& file) const;
  /// u8 or u16 pixels of any size, as [height, width] or [height, width, 1 to 4 channels].
  Prediction image(const Array& pixels) const;
  /// The cells of the training table's feature columns, or of all its columns.
  Prediction row(const std::vector<Cell>& cells) const;
  /// Unscaled samples along the first axis, as an npy file would hold them.
  std::vector<Prediction> samples(const Array& features) const;

  /// The last layer's outputs, as [samples, ...] in the weights' type, for data that `preprocessing()` has prepared.
  Array outputs(const Dataset& data) const;
  /// What such outputs mean. Throws Error if one is not finite, and names it by its origin if those are given.
  std::vector<Prediction> interpret(const Array& outputs, std::span<const Origin> origins = {}) const;

  const Model& model() const;
  const Preprocessing& preprocessing() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace yoke
