#pragma once

#include "yoke/runtime/engine.hpp"
#include "yoke/schedulers/cut.hpp"

namespace yoke::detail {

/// A step that can be recorded for any shards.
struct Workload {
  Runtime runtime;
  std::function<void(Graph&)> record;

  Engine& engine() const { return *runtime.engine(); }
  /// The kinds of worker that its Runtime allows, by their position in the engine's list.
  std::vector<int> kinds() const;
  /// The workers that a kind's or a worker's name stands for; all that are allowed for an empty name.
  std::vector<int> workers_named(const std::string& name) const;
  /// Records and cuts the step, and limits each task to the workers of its shard.
  Cut cut(Grain grain, const std::vector<Plan::Shard>& shards) const;
};

/// Whether the CPU workers must act as one OpenMP team.
bool uses_team(const std::vector<Plan::Shard>& shards);

}  // namespace yoke::detail
