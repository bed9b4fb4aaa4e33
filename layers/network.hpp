#pragma once

#include <map>
#include <unordered_map>

#include "yoke/graph/operations/loss.hpp"
#include "yoke/layers/architecture.hpp"
#include "yoke/layers/parameter.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail {

using IsFrozen = std::function<bool(const std::string& parameter)>;

/// An architecture's forward pass, as it stands in a graph.
struct Network {
  struct Applied {
    std::string path;  ///< "3", or "3.layers.0" inside another layer
    std::string_view type;
    Value input, output;  ///< the first input, if there are several
    bool is_inner;
    std::size_t first_node, end_node;  ///< until a pass changes the graph
  };

  /// Throws InputError, naming the layer, if the layers do not fit together on these inputs.
  Network(Graph& in, const Architecture& architecture, const std::vector<Value>& inputs, IsFrozen frozen = nullptr);

  /// Adds the architecture's loss. `targets` may be empty if the loss is a function that takes none.
  Objective objective(const Architecture& architecture, const Value& targets) const;

  /// A parameter's value, which is new unless the name has been declared before.
  Value declare(ModelParameter parameter);
  /// None if there is no such parameter.
  Value find(const std::string& name) const;

  Graph& graph;
  IsFrozen is_frozen;
  std::vector<ModelParameter> parameters;
  std::vector<Applied> layers;  ///< each before those inside it
  std::vector<Value> outputs;
  /// If the model ends with the softmax or sigmoid that its loss applies itself, the input of that.
  Value logits;
  bool has_own_codelets = false;
  std::map<std::string, std::uint64_t> seeds_given;

 private:
  std::unordered_map<std::string, Value> values_;
  std::size_t bytes_ = 0;
};

/// What is known of an architecture without data. A shape has `any_steps` wherever the data decides.
struct Outline {
  struct Entry {
    std::string path;
    std::string_view type;
    Shape output;
  };

  /// Throws InputError if the architecture does not fit together. `samples` are the shapes of one batch's inputs; by
  /// default they are the architecture's.
  explicit Outline(const Architecture& architecture, const Graph::Options& options = {.training = true},
                   std::vector<Shape> samples = {});

  std::vector<Shape> outputs;
  std::vector<ModelParameter> parameters;
  std::vector<Entry> layers;
  bool has_own_codelets = false;
  bool gives_probabilities = false;  ///< rather than logits
  Index tokens = 0;                  ///< if an input is read as tokens, how many are valid
};

/// Applies a list of layers to named values, of which the first feeds the first layer unless that names others.
Value apply_layers(const Scope& scope, const std::vector<Layer>& layers,
                   const std::vector<std::pair<std::string, Value>>& inputs);
/// For messages, such as "layer 3 (dense)".
std::string last_layer_of(const Architecture& architecture);
/// Throws InputError unless a layer may have this name.
void check_name(const std::string& name);

/// An error that already names its layer, so that the layers around it do not add theirs.
struct LayerError : InputError {
  LayerError(const std::string& path, std::string_view type, const std::string& cause)
      : InputError("layer " + path + " (" + std::string(type) + "): " + cause) {}
};

template <class Action>
auto naming_layer(const std::string& path, std::string_view type, const Action& action) {
  try {
    return action();
  } catch (const LayerError&) {
    throw;
  } catch (const InputError& error) {
    throw LayerError(path, type, error.what());
  }
}

}  // namespace yoke::detail
