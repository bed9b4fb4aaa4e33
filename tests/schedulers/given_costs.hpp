#pragma once

#include <functional>

#include "support/files.hpp"
#include "support/runtimes.hpp"
#include "yoke/schedulers/planner/planner.hpp"

namespace yoke::test {

/// Costs that a test decides, so that a plan does not depend on how fast or how busy the machine is.
class GivenCosts final : public detail::Timer {
 public:
  std::function<double(const detail::Call&, const detail::WorkerKind&)> of_call;
  detail::Overheads overheads{.task = 10};
  double of_flop = 1e-5, of_streamed_byte = 0;
  std::vector<detail::Call> timed;  ///< every call that it was asked about

  std::vector<double> time_calls(std::vector<detail::Run> runs, const detail::WorkerKind& kind) override;
  detail::Overheads time_overheads(const detail::WorkerKind&) override { return overheads; }
  double time_flop(const detail::WorkerKind&) override { return of_flop; }
  double time_streamed_byte(const detail::WorkerKind&) override { return of_streamed_byte; }
};

/// A step in the form of a training: a chain of layers that each add their weights to their input, a gradient for each
/// that is summed over the batch, and an update for each. It starts from ones, and its weights from zeros.
struct Chain {
  int layers = 1;
  Index weights = 1;            ///< of each layer
  bool layers_differ = false;   ///< gives each layer's calls footprints of their own
  double flops_per_sample = 0;  ///< of each forward pass

  detail::Workload workload() const;
};

/// The shard's samples, or zero for an update.
Index samples_of(const detail::Call& call);

/// Starts with no stored timings, and plans from given costs alone.
class WithGivenCosts : public testing::Test {
 protected:
  void use(Variables variables);
  /// Each layer's forward pass takes this long for a sample, times the worker's slow-down. All else is free.
  void emulate(const std::string& factors, double microseconds_per_sample);
  void forget_timings();
  detail::Planner planner(const detail::Workload& workload, Index batch, const PlanOptions& options = {});
  Plan plan(const Chain& chain, Index batch, const PlanOptions& options = {});
  /// Plans, and runs the steps one at a time. The scheduler is told the planned times before each.
  Placement run(const detail::Workload& workload, Index batch, int steps, const PlanOptions& options = {});
  void TearDown() override { costs.timed.clear(); }

  GivenCosts costs;

 private:
  TemporaryFolder cache_;
  std::optional<Environment> environment_;
};

}  // namespace yoke::test
