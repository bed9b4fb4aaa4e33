#pragma once

#include "yoke/layers/architecture.hpp"
#include "yoke/layers/node.hpp"

namespace yoke::detail {

struct RecordedLoss {
  Tensor score;  ///< f64 [2]: the whole batch's summed loss and its count of right answers
  Tensor dy;     ///< none unless it was asked for
};

/// `targets` holds one shard's i32 classes, or its target values.
RecordedLoss record_loss(CallGraph& graph, Loss loss, const Tensor& y, const Tensor& targets, bool with_gradient);

/// The layers whose output the loss takes: cross-entropy applies a final softmax itself, and bce a final sigmoid.
std::span<const LayerNode> layers_before_loss(std::span<const LayerNode> nodes, Loss loss);

}  // namespace yoke::detail
