#pragma once

#include "yoke/layers/layer.hpp"

// PyTorch's convolutions, padded with zeros.
namespace yoke {

/// Over [channels, length].
struct Conv1d {
  int filters = 0;
  int kernel = 0;
  int stride = 1;
  int padding = 0;
  int dilation = 1;
  int groups = 1;
  bool bias = true;

  static constexpr auto type = "conv1d";
  std::vector<Key> keys();
  Value operator()(Scope& scope, const Value& x) const;
};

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
  Value operator()(Scope& scope, const Value& x) const;
};

struct ConvTranspose2d {
  int filters = 0;
  Size2 kernel;
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 output_padding = 0;
  Size2 dilation = 1;
  int groups = 1;
  bool bias = true;

  static constexpr auto type = "conv_transpose2d";
  std::vector<Key> keys();
  Value operator()(Scope& scope, const Value& x) const;
};

}  // namespace yoke
