#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

/// Padding counts as zeros, as it does in PyTorch.
struct AvgPool2d {
  Size2 kernel;
  std::optional<Size2> stride;  ///< the kernel's size by default
  Size2 padding = 0;

  static constexpr auto type = "avg_pool2d";
  std::vector<Key> keys() { return {{"kernel", &kernel, Key::required}, {"stride", &stride}, {"padding", &padding}}; }
  Shape set_up(Setup& setup) const;
  Recorded record(Pass& pass, const Tensor& x) const;
};

/// Each channel's mean: [channels, height, width] becomes [channels].
struct GlobalAvgPool2d {
  static constexpr auto type = "global_avg_pool2d";
  Shape set_up(Setup& setup) const { return {setup.image_input()[0]}; }
  Recorded record(Pass& pass, const Tensor& x) const;
};

}  // namespace yoke
