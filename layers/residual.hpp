#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

/// layers(x) + shortcut(x)
struct Residual {
  std::vector<Layer> layers;
  std::vector<Layer> shortcut;  ///< the identity when empty

  static constexpr auto type = "residual";
  std::vector<Key> keys() { return {{"layers", &layers, Key::required}, {"shortcut", &shortcut}}; }
  Shape set_up(Setup& setup) const;
  Recorded record(Pass& pass, const Tensor& x) const;
};

}  // namespace yoke
