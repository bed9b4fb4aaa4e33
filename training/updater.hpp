#pragma once

#include "yoke/codelets/update/update.hpp"
#include "yoke/layers/model.hpp"
#include "yoke/layers/recorder.hpp"
#include "yoke/training/train_options.hpp"

namespace yoke::detail {

/// An optimiser: its state, and the calls that update a model's parameters.
class Updater {
 public:
  /// Throws InputError for an option that is out of range or does not apply.
  Updater(const Model& model, const TrainOptions& options);

  RateSchedule schedule(Index steps_per_epoch) const;
  /// Records the updates from the gradients that `recorder` has recorded.
  void record(CallGraph& graph, const Recorder& recorder, const Tensor& rates) const;

  /// The state under PyTorch's names, such as "0.weight.exp_avg".
  StateDict state_dict() const;
  /// Throws InputError if a tensor is missing or has the wrong shape.
  void load_state_dict(const StateDict& tensors);

 private:
  struct Trained {
    const LayerNode* node;
    Tensor state;  ///< a row for each of `state_names_`, laid out like the parameters
  };

  template <class Visit>
  void for_each_state(const Visit& visit) const;

  TrainOptions options_;
  UpdateSettings settings_;
  std::vector<std::string> state_names_;
  std::vector<Trained> layers_;
};

}  // namespace yoke::detail
