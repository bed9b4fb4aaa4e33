#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

/// Gives each sample another shape, with its values in PyTorch's order.
struct Reshape {
  Shape shape;  ///< one extent may be -1, for whatever is left

  static constexpr auto type = "reshape";
  std::vector<Key> keys() { return {{"shape", &shape, Key::required}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

struct Flatten {
  static constexpr auto type = "flatten";
  Value operator()(Scope&, const Value& x) const { return ops::reshape(x, {-1}); }
};

/// Swaps the last two axes, as between a sequence [steps, features] and the [channels, length] of `Conv1d`.
struct SwapAxes {
  static constexpr auto type = "swap_axes";
  Value operator()(Scope&, const Value& x) const { return ops::transpose(x); }
};

}  // namespace yoke
