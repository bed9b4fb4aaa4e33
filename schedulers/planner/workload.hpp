#pragma once

#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/schedulers/planner/cut.hpp"

namespace yoke::detail {

/// The workers that a name in a plan stands for.
struct WorkerSet {
  std::vector<int> ids;
  bool has_cores = false;
  bool is_team = false;  ///< its cores act as one OpenMP team
};

/// A step that can be recorded for any shards.
struct Workload {
  Runtime runtime;
  std::function<void(CallGraph&)> record;
  unsigned turn = next_turn();  ///< spreads workloads that run at once over equal workers

  Engine& engine() const { return *runtime.engine(); }
  /// The kinds of worker that its Runtime allows, by their position in the engine's list.
  std::vector<int> kinds() const;
  /// The workers that a kind's or a worker's name stands for; all that are allowed for an empty name. Throws
  /// InputError if there are none.
  WorkerSet workers_named(const std::string& name) const;
  bool uses_team(const std::vector<Plan::Shard>& shards) const;
  /// Records and cuts the step, and limits each task to the workers of its shard. Four shards get four cores, so
  /// that their tasks find warm caches and the other cores can sleep.
  /// With a `partition`, the shards are this rank's part of the batch. A cut that overflows needs a MemoryPlan to run.
  Cut cut(Grain grain, const std::vector<Plan::Shard>& shards, const Partition& partition = {}) const;

 private:
  static unsigned next_turn();
  bool are_separate_gpus(const std::map<std::string, std::vector<int>>& sets) const;
  void share_updated_weights(Cut& cut) const;
  void queue_surplus_shards(Cut& cut) const;
  std::vector<int> full_gpus(const Cut& cut) const;
  std::vector<int> some_of_each_kind(const std::vector<int>& workers, Index count) const;
};

}  // namespace yoke::detail
