#pragma once

#include "yoke/layers/node.hpp"

namespace yoke::detail {

/// Neighbouring layers recorded as one. Only the first may have parameters.
struct Fusion {
  int layers;
  std::function<Recorded(Pass&, const Tensor& x)> record;
  bool takes_compact = false;
};

/// The longest fusion that starts at the first of `nodes`. Rules match layers rather than calls, so that a forward pass
/// and its backward pass are always replaced together.
std::optional<Fusion> find_fusion(std::span<const LayerNode> nodes, Precision precision, bool training);

}  // namespace yoke::detail
