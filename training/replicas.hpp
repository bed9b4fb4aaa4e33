#pragma once

#include <functional>
#include <vector>

#include "yoke/runtime/execution.hpp"
#include "yoke/training/training_step.hpp"

namespace yoke::detail {

/// Keeps the ranks' copies of a training at the same step and with the same weights. With one rank it does nothing.
class Replicas {
 public:
  using GoOn = std::function<bool(Index step)>;

  /// Throws InputError unless every rank has the same model, options, targets and number of samples.
  Replicas(const TrainingStep& step, const Dataset& data);

  /// Calls `run_steps` on every rank, from rank 0's weights. It is given a function to ask instead of `go_on`, which
  /// says no on every rank as soon as `go_on` does on one. Throws on every rank if it throws on any.
  void run(const Plan& plan, Index steps_done, const GoOn& go_on, const std::function<void(const GoOn&)>& run_steps);

 private:
  void copy_from(int source);

  const TrainingStep& step_;
  std::vector<Tensor> state_;
  Execution execution_;
};

}  // namespace yoke::detail
