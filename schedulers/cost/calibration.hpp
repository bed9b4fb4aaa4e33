#pragma once

#include <map>

#include "yoke/schedulers/planner/sandbox.hpp"
#include "yoke/schedulers/planner/workload.hpp"

namespace yoke::detail {

/// What a workload's calls and StarPU's tasks cost on each kind of worker, in microseconds.
///
/// Each figure comes from the stored performance models, or else from a probe that is made when it is first needed.
/// Probes grow from one sample and stop while they are still short; larger shards are extrapolated.
class Calibration {
 public:
  struct Overheads {
    double task;      ///< from one task's end to the start of one that depends on it
    double handle;    ///< more for each handle
    double sum_byte;  ///< for each byte that a sum of shards touches
  };

  Calibration(const Workload& workload, Sandbox& sandbox, Index largest_shard)
      : workload_(workload), sandbox_(sandbox), largest_shard_(largest_shard) {}

  /// Infinite if this kind cannot do the work.
  double cost(std::span<const Work> work, Grain grain, int kind);
  /// The forward and backward pass over one shard at step grain.
  double shard_cost(Index samples, int kind);
  const Overheads& overheads(int kind);
  /// Gives the scheduler a prediction for each task that has not run yet, so that it need not try slow workers.
  void seed(const Program& program, const Cut& cut, Grain grain);
  /// The stored figures of the calls that it has used.
  const std::vector<Estimate*>& probed() const { return probed_; }

 private:
  /// One operation's time against its samples.
  struct Curve {
    std::map<Index, double> points;
    double at(Index samples) const;
  };
  using Curves = std::map<std::uint64_t, Curve>;

  const Curves& curves(Grain grain, int kind);
  Index largest_shard_on(const WorkerKind& gpu, Grain grain) const;
  /// Adds one size to the curves and returns the time of its whole step.
  double probe(Grain grain, int kind, Index samples, Curves& curves);
  std::vector<double> measure(std::vector<Run> runs, const WorkerKind& kind);

  const Workload& workload_;
  Sandbox& sandbox_;
  Index largest_shard_;
  std::map<std::pair<Grain, int>, Curves> curves_;
  std::map<int, Overheads> overheads_;
  std::vector<Estimate*> probed_;
};

}  // namespace yoke::detail
