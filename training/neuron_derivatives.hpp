#pragma once

#include "yoke/layers/model.hpp"

namespace yoke {

/// Looks inside a model, many times over, for inputs that stay on the device. The model runs as in evaluation, with
/// its weights of that moment, on one worker: a GPU if its Runtime allows one, and otherwise a core.
class NeuronDerivatives {
 public:
  /// Every tensor is [samples, ...] in PyTorch's order. The lists have an entry for each of the model's layers.
  struct Result {
    std::vector<Tensor> outputs;
    std::vector<Tensor> derivatives;  ///< d output / d input of each neuron; none unless the layer is an activation
    Tensor input_gradient;            ///< of the sum of dy * the last output
  };

  explicit NeuronDerivatives(const Model& model);
  NeuronDerivatives(NeuronDerivatives&&) noexcept;
  NeuronDerivatives& operator=(NeuronDerivatives&&) noexcept;
  ~NeuronDerivatives();

  /// `x` is [samples, ...] in the model's type, and `dy` is shaped like the last output and all ones by default.
  /// The first call for a shape sets everything up. Later ones overwrite the same tensors, and allocate and move
  /// nothing if their arguments are on the device.
  const Result& operator()(const Tensor& x, const Tensor& dy = {});

 private:
  class State;
  Model model_;
  std::unique_ptr<State> state_;
};

}  // namespace yoke
