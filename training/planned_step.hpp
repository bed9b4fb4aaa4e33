#pragma once

#include <list>
#include <set>

#include "yoke/runtime/execution.hpp"
#include "yoke/schedulers/planner/plan_watch.hpp"
#include "yoke/training/position_check.hpp"
#include "yoke/training/staged_batch.hpp"

namespace yoke::detail {

/// The figures of a step that may still be running. They are fetched, which costs a transfer, only if they are wanted.
class PendingScore {
 public:
  PendingScore(Tensor sums, Index samples) : pending_(std::move(sums)), samples_(static_cast<double>(samples)) {}

  /// The means over the batch. They wait for the step, and rethrow its error.
  double loss() { return sums()[0] / samples_; }
  double accuracy() { return sums()[1] / samples_; }
  /// Fetches them, or the error, so that another step may use the tensor.
  void settle() noexcept;

 private:
  const std::vector<double>& sums();

  Tensor pending_;
  double samples_;
  std::vector<double> fetched_;
  std::exception_ptr failure_;
};

/// A step on batches of one shape that the host supplies.
class PlannedStep {
 public:
  /// A program with its own input and results. In training two take turns, so that one's batch is copied while the
  /// other runs.
  struct Slot {
    StagedBatch batch;
    Tensor score;
    std::map<std::array<Index, 2>, std::vector<Tensor>> outputs;  ///< by a shard's offset and count
    Program program;
    std::optional<PositionCheck> check;
    std::weak_ptr<PendingScore> result;
  };

  /// A forward pass, with its loss in training.
  struct Forward {
    std::vector<Value> batch;  ///< what the host gave it
    Network network;
    Objective objective;
  };

  struct Recipe {
    Graph::Options options;
    std::function<Forward(Graph&, const StagedBatch&)> add_forward;
    /// Adds the rest of the step, and calls `optimize_forward`.
    std::function<void(const Forward&, const Cutting&, Slot&)> add_rest;
  };

  /// Waits for the steps in flight, since planning times the devices. When the watch of a training step asks for
  /// another plan, make a new step with the same watch.
  PlannedStep(const Runtime& runtime, Execution& execution, const Batch& example, const std::vector<Array>& shared,
              const Recipe& recipe, const PlanOptions& options, PlanWatch& watch);

  /// Copies a checked batch, and submits a step on it. Throws InputError, and submits nothing, for a position that is
  /// out of range.
  const Slot& submit(const Batch& batch, const StagedBatch::Header& header, const std::vector<Array>& shared = {});
  /// Of the step that was submitted last.
  std::shared_ptr<PendingScore> score();

  const Plan& plan() const { return plan_; }
  const Program& program() const { return slots_.back().program; }

 private:
  Execution& execution_;
  Plan plan_;
  std::list<Slot> slots_;
  std::set<unsigned> gpu_memories_;
};

}  // namespace yoke::detail
