#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "yoke/schedulers/cost/timer.hpp"
#include "yoke/schedulers/planner/workload.hpp"

namespace yoke::detail {

/// What a workload's calls and StarPU's tasks cost on each kind of worker, in microseconds.
///
/// Each figure comes from the stored timings, or else from a probe that is made when it is first needed. A probe times
/// the distinct calls of one shard. Probes grow from one sample and stop while they are still short, and larger shards
/// are extrapolated. A call that no probe runs is estimated from its flops and bytes.
class Calibration {
 public:
  Calibration(const Workload& workload, Timer& timer, Index largest_shard)
      : workload_(workload), timer_(timer), largest_shard_(largest_shard) {}

  /// Infinite if this kind cannot do the work.
  double cost(std::span<const Work> work, Grain grain, int kind);
  /// The forward and backward pass over one shard at step grain.
  double shard_cost(Index samples, int kind);
  const Overheads& overheads(int kind);
  /// Probes run on one core of a quiet machine. From now on, cores that have equals take this many times as long.
  void set_crowding(double factor);
  /// Gives the scheduler a prediction for each task that has not run yet, so that it need not try slow workers.
  void seed(const Program& program, const Cut& cut);
  /// The stored timings that it has used.
  const std::set<Estimate*>& used() const { return used_; }

 private:
  /// One operation's time against its samples.
  struct Curve {
    std::map<Index, double> points;
    double at(Index samples) const;
  };
  using Curves = std::unordered_map<std::uint64_t, Curve>;

  const Curves& curves(Grain grain, int kind);
  Index largest_shard_on(const WorkerKind& gpu, Grain grain) const;
  double probe(Grain grain, int kind, Index samples, Curves& curves);
  bool is_hopeless(const Call& call, int kind);
  double estimate(const Work& work, int kind);
  double streaming_time(std::size_t bytes, int kind);
  double crowding_of(int kind) const;
  Estimate& stored(std::string_view what, std::uint64_t key, int kind);

  const Workload& workload_;
  Timer& timer_;
  Index largest_shard_;
  std::map<std::pair<Grain, int>, Curves> curves_;
  std::map<std::pair<Index, int>, double> shard_costs_;
  std::map<int, Overheads> overheads_;
  std::map<int, double> flop_times_;
  double crowding_ = 1;
  std::set<Estimate*> used_;
};

}  // namespace yoke::detail
