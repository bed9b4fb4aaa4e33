#pragma once

#include "yoke/runtime/execution.hpp"
#include "yoke/training/feed.hpp"

namespace yoke::detail {

/// A model's forward pass over one batch, compiled as a single task without asking the planner. It has its own
/// input and output, so several can run at once, each for one caller.
class ForwardPass {
 public:
  /// For batches with the types, shapes and scaling of `example`.
  ForwardPass(const Model& model, const Dataset& example);

  bool suits(const Dataset& batch) const;
  /// The last layer's outputs.
  Array run(const Dataset& batch);

 private:
  Dataset inputs_;
  Feed feed_;
  Tensor outputs_;
  Execution execution_;
  Program program_;
};

}  // namespace yoke::detail
