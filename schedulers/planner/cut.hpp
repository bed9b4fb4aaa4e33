#pragma once

#include "yoke/runtime/call_graph.hpp"
#include "yoke/runtime/task.hpp"
#include "yoke/schedulers/plan.hpp"
#include "yoke/schedulers/planner/partition.hpp"

namespace yoke::detail {

/// What a call does, apart from how the batch is sharded, so that its cost can be looked up.
struct Work {
  static constexpr std::uint64_t sum_of_shards = 0;

  std::uint64_t operation;
  Index amount;  ///< the shard's samples; zero for a whole-batch call; bytes touched for a sum of shards
};

/// A graph, cut into tasks in the order of submission.
struct Cut {
  struct Detail {
    int shard;               ///< among this rank's, or CallGraph::whole_batch
    std::vector<Work> work;  ///< one for each call
  };

  std::vector<Run> runs;
  std::vector<Detail> details;  ///< one for each run
  bool overflows = false;       ///< its data does not all fit in the memory of a GPU that it runs on
};

/// At step grain a shard's calls form one run, which ends only where the shard needs a sum over the whole batch.
/// Sums are trees with a fixed shape, so the same shards give the same bits wherever the tasks run.
///
/// With a `partition`, the graph has one more shard for the ranks before this one and one for those after, if they have
/// samples. Messages take the place of those shards' calls, and runs also end where there is enough to send.
Cut cut(const CallGraph& graph, Grain grain, const Partition& partition = {});

}  // namespace yoke::detail
