#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

/// Over the last axis. As a model's last layer it is folded into `cross_entropy`, and so never applied twice.
struct Softmax {
  static constexpr auto type = "softmax";
  static constexpr bool on_last_axis = true;
  Shape set_up(Setup& setup) const { return setup.input(); }
  Recorded record(Pass& pass, const Tensor& x) const;
};

}  // namespace yoke
