#pragma once

#include <map>

#include "yoke/layers/architecture.hpp"
#include "yoke/layers/parameter.hpp"

namespace yoke {

/// Tensors under the names, and in the shapes and axis order, of the matching PyTorch module's state dict.
using StateDict = std::map<std::string, Array>;

struct ModelOptions {
  Precision precision = Precision::automatic;
  std::uint64_t seed = 0;  ///< for the first weights, which follow PyTorch's distributions
};

/// A network with its weights. Copies share them.
class Model {
 public:
  /// Throws InputError, naming the layer, the shapes and a remedy, if the architecture does not fit together.
  Model(const Runtime& runtime, Architecture architecture, const ModelOptions& options = {});
  /// Only these tensors, as zeros, for steps that bring their own forward pass. Layers share a handle until it has
  /// `least_per_handle` elements.
  static Model holding(const Runtime& runtime, std::vector<detail::ModelParameter> parameters, Precision precision,
                       Index least_per_handle = 0);

  const Runtime& runtime() const;
  const Architecture& architecture() const;
  Precision precision() const;
  /// The shape of one sample's output; of the first, if there are several.
  const Shape& output() const;
  Index parameter_count() const;

  /// Draws every parameter anew, uniformly from [-bound, bound).
  void initialize_uniform(double bound, std::uint64_t seed = 0);
  StateDict state_dict() const;
  /// Changes nothing, and throws InputError listing them, if tensors are missing, unexpected or of the wrong shape.
  void load_state_dict(const StateDict& tensors);

  /// The same two, without a copy of all the weights.
  detail::TensorSources sources() const;
  void load(const detail::TensorSources& tensors);
  /// Those of a layer are neighbours.
  const std::vector<detail::ModelParameter>& parameters() const;

 private:
  struct State;
  explicit Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace yoke
