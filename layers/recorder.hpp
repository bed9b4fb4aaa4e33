#pragma once

#include <map>

#include "yoke/layers/node.hpp"

namespace yoke::detail {

/// A recorded forward pass over several layers. `backward` is valid while its Recorder is.
struct Recording {
  Tensor y;
  std::function<Tensor(const Tensor& dy)> backward;
};

/// Records layers into the selected shard of a graph.
class Recorder {
 public:
  struct Options {
    Precision precision;
    bool training;
    Index steps = 0;  ///< what `any_steps` stands for
    std::uint64_t seed = 0;
    Tensor step, lengths;
  };

  Recorder(CallGraph& graph, Options options) : graph_(graph), options_(std::move(options)) {}

  /// Backward passes that lead to no parameter are left out, unless the input's gradient is needed. The output is
  /// stored in the input's type.
  Recording record(std::span<const LayerNode> nodes, const Tensor& x, bool needs_input_gradient);
  /// After a backward pass, the gradient of a node's `parameters`, summed over the whole batch.
  const Tensor& gradient_of(const LayerNode& node) const { return gradients_.at(&node); }

  CallGraph& graph() const { return graph_; }
  const Options& options() const { return options_; }
  Shape resolved(Shape sample) const;
  void label(const LayerNode& node, std::string_view pass, Phase phase) const {
    graph_.label(node.path + "." + std::string(pass), phase);
  }

 private:
  CallGraph& graph_;
  Options options_;
  std::map<const LayerNode*, Tensor> gradients_;
};

/// Convert a batch of images from channels-last to PyTorch's order and back. Other tensors pass through.
Tensor to_pytorch_order(CallGraph& graph, const Tensor& x);
Tensor to_inner_order(CallGraph& graph, const Tensor& x);

}  // namespace yoke::detail
