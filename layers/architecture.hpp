#pragma once

#include <filesystem>

#include "yoke/codelets/loss/target_kind.hpp"
#include "yoke/layers/layer.hpp"

namespace yoke {

/// `cross_entropy` and `bce` take logits. Each is a mean over the batch.
enum class Loss { cross_entropy, mse, bce };

/// A network without its weights: what a model file holds. An empty `input`, and 0 `units` in the last dense layer, are
/// left for the training data to decide.
struct Architecture {
  Shape input;  ///< [features], [steps, features] (steps may be `any_steps`) or [channels, height, width]
  std::vector<Layer> layers;
  Loss loss = Loss::cross_entropy;
  std::optional<TargetKind> task;    ///< by default classify, regress or multilabel, following the loss
  std::vector<std::string> classes;  ///< names by output, if known
  std::string preprocess;            ///< the model file's "preprocess" object as JSON, or empty

  TargetKind target_kind() const;
  /// The shape of one sample's output. Throws InputError if the layers or the loss do not fit together.
  Shape output() const;

  /// The last dense layer, which fine-tuning replaces when the classes are new.
  struct Head {
    std::string name;  ///< with which the names of its weights start
    Index units;
  };
  std::optional<Head> head() const;

  bool is_complete() const;
  /// With `sample` as its input and `outputs` as its head's units, where it leaves those out.
  Architecture completed(const Shape& sample, Index outputs) const;
};

/// Reads a model file. Throws InputError, naming the file and the place, if it is wrong or does not fit together.
Architecture read_model_file(const std::filesystem::path& file);
/// The same for the text of one.
Architecture parse_model(std::string_view json);
/// The text of a model file, with every option spelt out.
std::string to_json(const Architecture& architecture);

namespace detail {
void register_layer(Layer prototype);
}

/// Lets model files and checkpoints name a layer of your own. It replaces any earlier layer of the same `type`.
template <LayerType L>
void register_layer() {
  detail::register_layer(L{});
}

}  // namespace yoke
