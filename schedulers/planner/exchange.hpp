#pragma once

#include <vector>

#include "yoke/runtime/call_graph.hpp"
#include "yoke/schedulers/planner/partition.hpp"

namespace yoke::detail {

/// total = terms[0] + terms[1] + ...
struct Addition {
  std::vector<Tensor> terms;
  Tensor total;
};

/// What one rank does so that every rank has a sum over the whole batch, added in the order of the ranks.
struct Exchange {
  struct Round {
    std::vector<Addition> additions;  ///< which make what is sent
    std::vector<Call> messages;
  };

  std::vector<Round> rounds;
  std::vector<Addition> finish;  ///< which make the total from what was received
};

/// `own` adds this rank's shards, if it has any, and `subject` tells the sum from the graph's others.
///
/// A small sum goes straight from each rank to every other, which takes one hop. For a large one each rank adds up one
/// slice and passes it on, so that a rank sends less than twice the sum's size however many there are.
Exchange exchange_for(const CallGraph& graph, const Partition& partition, const Addition& own, int subject);

/// The messages that copy whole handles from one rank to all others, along a binary tree.
std::vector<Call> broadcast(const std::vector<Tensor>& tensors, int source, int rank, int ranks);

}  // namespace yoke::detail
