#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

/// Gives each sample another shape, with its values in PyTorch's order.
struct Reshape {
  Shape shape;  ///< one extent may be -1, for whatever is left

  static constexpr auto type = "reshape";
  static constexpr bool on_last_axis = true;
  std::vector<Key> keys() { return {{"shape", &shape, Key::required}}; }
  Shape set_up(Setup& setup) const;
  Recorded record(Pass& pass, const Tensor& x) const;
};

struct Flatten {
  static constexpr auto type = "flatten";
  static constexpr bool on_last_axis = true;
  Shape set_up(Setup& setup) const { return Reshape{{-1}}.set_up(setup); }
  Recorded record(Pass& pass, const Tensor& x) const { return Reshape{}.record(pass, x); }
};

}  // namespace yoke
