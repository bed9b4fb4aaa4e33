#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

/// PyTorch's LayerNorm over the last axis.
struct LayerNorm {
  double eps = 1e-5;

  static constexpr auto type = "layer_norm";
  static constexpr bool on_last_axis = true;
  std::vector<Key> keys() { return {{"eps", &eps}}; }
  Shape set_up(Setup& setup) const;
  Recorded record(Pass& pass, const Tensor& x) const;
};

}  // namespace yoke
