#pragma once

#include <set>

#include "yoke/graph/operations/update.hpp"
#include "yoke/training/step_graph.hpp"
#include "yoke/training/train_options.hpp"

namespace yoke::detail {

/// An optimiser: its state, and the operations that train a model's parameters.
class Updater {
 public:
  /// Parameters that are neighbours on one handle and have the same settings. One call updates them, or none if
  /// the loss does not depend on them.
  struct Bucket {
    std::vector<const ModelParameter*> members;
    op::Updating update;

    /// A member's part of a flat tensor that is laid out like the bucket.
    Tensor part_of(const Tensor& flat, const ModelParameter& member) const;
  };

  /// What a backward pass gives, for the whole batch.
  struct Gradients {
    Value score;
    std::vector<Value> of_buckets;  ///< none where the loss does not depend on a bucket
  };

  /// Throws InputError for an option that is out of range or does not apply.
  Updater(Model model, TrainOptions options);
  /// With a bucket for each of the named parameters, whose settings come with its rates. The others are frozen.
  Updater(Model model, const std::map<std::string, op::Updating::Rule>& rules, std::optional<double> clip_norm);

  const std::vector<Bucket>& buckets() const { return buckets_; }
  RateSchedule schedule(Index steps_per_epoch) const;

  /// Adds the model's forward pass, which may depend on what is frozen.
  Network apply_model(Graph& graph, const std::vector<Value>& inputs) const;
  /// Adds the backward pass. The nodes that follow run once for the whole batch.
  Gradients add_gradients(const Network& network, const Objective& objective, const Cutting& cutting) const;
  void add_updates(const std::vector<Value>& gradients, const Value& rates) const {
    add_updates(gradients, std::vector(buckets_.size(), rates));
  }
  /// With rates for each bucket.
  void add_updates(const std::vector<Value>& gradients, const std::vector<Value>& rates) const;

  /// The state under PyTorch's names, such as "0.weight.exp_avg".
  TensorSources sources() const;
  /// Throws InputError if a tensor is missing or has the wrong shape.
  void load(const TensorSources& tensors);
  void for_each_state(const std::function<void(const std::string& name, const ValueType&, const Tensor&)>& visit) const;

 private:
  void allocate_state();

  Model model_;
  TrainOptions options_;
  std::set<std::string> frozen_;
  std::vector<Bucket> buckets_;
};

}  // namespace yoke::detail
