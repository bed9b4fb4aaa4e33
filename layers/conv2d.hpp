#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

struct Conv2d {
  int filters = 0;
  Size2 kernel;
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;
  int groups = 1;
  bool bias = true;

  static constexpr auto type = "conv2d";
  std::vector<Key> keys();
  Shape set_up(Setup& setup) const;
  Recorded record(Pass& pass, const Tensor& x) const;
};

namespace detail {
/// The output is compact if the input is, or if `compacts` is set.
Recorded record_conv2d(Pass& pass, const Tensor& x, const Conv2d& conv, bool compacts);
}  // namespace detail

}  // namespace yoke
