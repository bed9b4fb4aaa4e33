#pragma once

#include <map>

#include "yoke/graph/graph.hpp"
#include "yoke/runtime/call_graph.hpp"

namespace yoke::detail {

/// Checks the tokens, classes and other positions that follow from a batch alone, before its step is submitted.
///
/// A kernel cannot throw, and by the time that the host heard of its fault the weights would have moved. So the calling
/// thread runs the few CPU bodies that lead from the batch to the positions.
class PositionCheck {
 public:
  /// `graph` holds a forward pass over the values of `batch`, as it was before any pass changed it.
  PositionCheck(const Runtime& runtime, Graph& graph, const std::vector<Value>& batch, Index samples);

  bool is_empty() const { return checked_.empty(); }
  /// Throws InputError with the first wrong position, for what the graph's tensors hold now.
  void run(Index first_sample = 0) const;

 private:
  struct Checked {
    Tensor positions;
    Index per_sample;  ///< zero if the samples share them
    Index least, end;
    std::optional<Index> ignored;
    std::string noun, layer;
  };
  using Memory = std::map<const Storage*, std::byte*>;

  void compute(Memory& memory, Index first_sample) const;

  CallGraph calls_;
  std::vector<Checked> checked_;
  std::vector<std::shared_ptr<Storage>> storages_;
};

}  // namespace yoke::detail
