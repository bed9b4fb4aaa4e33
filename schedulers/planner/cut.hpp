#pragma once

#include "yoke/runtime/call_graph.hpp"
#include "yoke/runtime/task.hpp"
#include "yoke/schedulers/plan.hpp"
#include "yoke/schedulers/planner/partition.hpp"

namespace yoke::detail {

/// What a call's cost depends on.
struct Work {
  std::uint64_t operation;  ///< the same however the batch is sharded
  Index samples;            ///< zero for a whole-batch call
  std::size_t bytes;        ///< read and written
  double flops;
  bool has_cuda_body = true;
  bool is_streamed = false;  ///< its operands are in no cache, and the other cores do the like meanwhile
};

/// A graph, cut into tasks in the order of submission.
struct Cut {
  Grain grain;
  std::vector<Run> runs;
  std::vector<std::vector<Work>> work;  ///< for each call of each run
  std::size_t summed_bytes = 0;  ///< that each of several shards adds to the sums over the batch: mostly its gradients
  bool in_team = false;          ///< the CPU workers act as one OpenMP team
  std::vector<int> full_gpus;    ///< a worker of each GPU that cannot hold all the data of its runs

  bool overflows() const { return !full_gpus.empty(); }
};

/// At step grain a shard's calls form one run, which ends only where the shard needs a sum over the whole batch.
/// Sums are trees with a fixed shape, so the same shards give the same bits wherever the tasks run. In a step that
/// overflows a GPU they are running sums, so that shards can take turns with two sets of gradients between them.
///
/// With a `partition`, the graph has one more shard for the ranks before this one and one for those after, if they have
/// samples. Messages take the place of those shards' calls, and runs also end where there is enough to send.
///
/// `in_buckets` ends a run where it has finished a bucket of gradients, which can then be summed during the rest of the
/// backward pass.
Cut cut(const CallGraph& graph, Grain grain, const Partition& partition = {}, bool in_buckets = false);

/// What a call reads and what it writes.
std::size_t bytes_touched(const Call& call);
/// The memory that a call needs as a task of its own: all of each handle, however little of it the operand covers.
std::size_t bytes_needed(const Call& call);

}  // namespace yoke::detail
