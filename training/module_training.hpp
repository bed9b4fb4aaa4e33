#pragma once

#include "yoke/layers/listing.hpp"
#include "yoke/training/planned_step.hpp"
#include "yoke/training/updater.hpp"

namespace yoke::detail {

/// Trains a module whose forward pass and optimiser belong to another framework. Each shape of batch brings its own
/// listing, which ends with the loss, and each step its own optimiser options.
class ModuleTraining {
 public:
  struct Trained {
    op::Updating::Rule rule;
    int group;
    Index updates = 0;  ///< so far, which Adam's corrections and Adagrad's decay follow
  };

  /// A parameter group's options, as PyTorch has them.
  struct Group {
    UpdateSettings settings;
    double lr_decay;
  };

  /// The arrays that a listing takes: those that have the samples first, and then those that all samples share.
  struct Inputs {
    std::vector<Array> per_sample, shared;
  };

  struct Step {
    std::shared_ptr<const Listing> listing;  ///< which the calls' labels refer to
    std::uint64_t seed;
    PlanWatch watch;
    std::vector<bool> has_gradient;  ///< by bucket
    std::unique_ptr<PlannedStep> planned;
  };

  /// The tensors are those of `listing`, and start as zeros.
  ModuleTraining(const Listing& listing, Precision precision, std::map<std::string, Trained> trained,
                 std::optional<double> clip_norm);

  /// The step is valid while this training is. `batch` is the size that the user sees, also if the listing takes it all
  /// as one sample. Forced shards are for the first, and keep their proportions in any other.
  Step plan(std::shared_ptr<const Listing> listing, const Inputs& example, Index batch, std::uint64_t seed);
  std::shared_ptr<PendingScore> submit(Step& step, const Inputs& inputs, const std::vector<Group>& groups);
  /// Waits for the steps in flight, and rethrows the error of one that failed.
  void wait() { execution_.wait(); }

  /// A tensor of the module, or of the optimiser's state, such as "fc.weight.exp_avg". The array may have any type.
  void write(const std::string& name, const Array& values) const;
  void read(const std::string& name, const Array& into) const;
  /// Of a parameter.
  Index& updates(const std::string& name) { return trained_.at(name).updates; }

  Placement placement() const { return execution_.placement(); }

 private:
  void compile(Step& step, const Inputs& example);
  PlanOptions options_for(Index samples) const;
  Array rates_for(const std::vector<Group>& groups) const;
  const std::pair<ValueType, Tensor>& tensor_like(const std::string& name, const Array& array) const;

  Runtime runtime_;
  Model model_;
  std::map<std::string, Trained> trained_;
  std::optional<double> clip_norm_;
  Updater updater_;
  std::vector<Trained*> of_buckets_;
  std::map<std::string, std::pair<ValueType, Tensor>> tensors_;
  Index steps_ = 0, first_batch_ = 0;
  Execution execution_;
};

}  // namespace yoke::detail
