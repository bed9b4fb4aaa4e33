#pragma once

#include <filesystem>

#include "yoke/codelets/loss/loss_kind.hpp"
#include "yoke/codelets/loss/target_kind.hpp"
#include "yoke/layers/layer.hpp"

namespace yoke {

namespace detail {
class Listing;
}

struct NamedInput {
  std::string name;
  Shape shape;
};

/// A network without its weights: what a model file holds. An empty `input`, and 0 `units` in the last dense layer, are
/// left for the training data to decide.
struct Architecture {
  Shape input;  ///< [features], [steps, features] (steps may be `any_steps`) or [channels, height, width]
  std::vector<Layer> layers;
  Loss loss = Loss::cross_entropy;
  std::optional<TargetKind> task;    ///< by default classify, regress or multilabel, following the loss
  std::vector<std::string> classes;  ///< names by output, if known
  std::string preprocess;            ///< the model file's "preprocess" object as JSON, or empty
  std::vector<NamedInput> inputs;    ///< in place of `input`
  /// In place of `layers`: any function of the inputs. It runs when a step is planned, and sees no numbers.
  std::function<std::vector<Value>(Scope& scope, const std::vector<Value>& inputs)> forward;
  /// In place of `loss`: one sample's loss, of which training minimises the mean. `target` is i32 if the data's targets
  /// are integers, and empty if it has none.
  std::function<Value(const std::vector<Value>& outputs, const Value& target)> loss_function;
  /// In place of `layers`: the operations of a module that `yoke.save` wrote.
  std::shared_ptr<const detail::Listing> graph;

  TargetKind target_kind() const;
  /// Whether its loss counts the samples that are classified right.
  bool has_accuracy() const { return !loss_function && target_kind() != TargetKind::regress; }
  /// `inputs`, or else `input` under the name "input".
  std::vector<NamedInput> named_inputs() const;
  /// The shape of a sample in a Dataset: `input`, or else that of all `inputs`, flattened and joined.
  Shape sample() const;
  /// The shape of one sample's first output. Throws InputError if the layers or the loss do not fit together.
  Shape output() const;

  /// The last dense layer, which fine-tuning replaces when the classes are new.
  struct Head {
    std::string name;  ///< with which the names of its weights start
    Index units;

    std::string name_of(const std::string& tensor) const { return name.empty() ? tensor : name + "." + tensor; }
    bool has(const std::string& tensor) const { return tensor == name_of("weight") || tensor == name_of("bias"); }
  };
  std::optional<Head> head() const;
  /// With that many units in its head. 0 leaves them to the data.
  Architecture with_head(Index units) const;

  bool is_complete() const;
  /// With `sample` as its input and `outputs` as its head's units, where it leaves those out.
  Architecture completed(const Shape& sample, Index outputs) const;
};

/// Reads a model file. Throws InputError, naming the file and the place, if it is wrong or does not fit together.
Architecture read_model_file(const std::filesystem::path& file);
/// The same for the text of one.
Architecture parse_model(std::string_view json);
/// The text of a model file, with every option spelt out. Throws InputError for `forward` and `loss_function`.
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
