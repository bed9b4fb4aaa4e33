#pragma once

#include "yoke/schedulers/cost/calibration.hpp"

namespace yoke::detail {

using Shards = std::vector<Plan::Shard>;

struct BatchSplit {
  Shards shards;
  double least_time;  ///< which no plan with these shards can beat
};

/// The ways of sharding a batch that are worth predicting: whole, equally over one kind of worker, over a team, and
/// over several kinds in proportion to their speed. None keeps many copies of a large model's gradients.
std::vector<BatchSplit> candidate_splits(const Workload& workload, Calibration& calibration, Index batch);

/// Gives each shard that names no workers the kind that would finish it first, largest shard first.
Shards assign_by_speed(const Workload& workload, Calibration& calibration, Shards shards);

}  // namespace yoke::detail
