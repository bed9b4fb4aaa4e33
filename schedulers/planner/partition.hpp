#pragma once

#include <map>
#include <string>
#include <vector>

#include "yoke/schedulers/plan.hpp"

// A plan for several ranks is a plan for the whole batch whose shards name their rank before their workers:
// "192@rank0:cuda,4x16@rank1:cpu". The ranks take their samples in order, and one without a shard has none.
namespace yoke::detail {

/// How a batch is spread over the ranks, as one of them sees it. By default there is only that one.
struct Partition {
  int rank = 0;
  std::vector<Index> samples;  ///< by rank

  /// The ranks that have samples.
  std::vector<int> active() const;
  bool needs_exchange() const { return active().size() > 1; }
  /// The samples of the ranks before this one, and after it.
  Index before() const;
  Index after() const;
};

/// Shards as a plan for several ranks names them.
std::vector<Plan::Shard> on_rank(int rank, std::vector<Plan::Shard> shards);
/// One rank's shards of such a plan, as its own planner names them.
std::vector<Plan::Shard> shards_of_rank(int rank, const std::vector<Plan::Shard>& shards);
Partition partition_of(const std::vector<Plan::Shard>& shards, int rank, int ranks);

/// Deals shards that name no rank out evenly and in order. Throws InputError if they name ranks wrongly.
std::vector<Plan::Shard> dealt_to_ranks(std::vector<Plan::Shard> shards, int ranks);

/// A rank's microseconds for some numbers of samples, the whole batch among them.
using RankSpeed = std::map<Index, double>;

/// Each rank's samples, such that all finish at about the same time. A rank that would add little gets none.
std::vector<Index> balanced_shares(const std::vector<RankSpeed>& speeds, Index batch);

}  // namespace yoke::detail
