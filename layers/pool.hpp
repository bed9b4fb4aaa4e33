#pragma once

#include "yoke/layers/layer.hpp"

// Layers that change the size of an image.
namespace yoke {

/// Of equal values, the first gets the gradient.
struct MaxPool2d {
  Size2 kernel;
  std::optional<Size2> stride;  ///< the kernel's size by default
  Size2 padding = 0;

  static constexpr auto type = "max_pool2d";
  std::vector<Key> keys() { return {{"kernel", &kernel, Key::required}, {"stride", &stride}, {"padding", &padding}}; }
  Value operator()(Scope&, const Value& x) const { return ops::max_pool2d(x, kernel, stride, padding); }
};

/// Padding counts as zeros, as it does in PyTorch.
struct AvgPool2d {
  Size2 kernel;
  std::optional<Size2> stride;  ///< the kernel's size by default
  Size2 padding = 0;

  static constexpr auto type = "avg_pool2d";
  std::vector<Key> keys() { return {{"kernel", &kernel, Key::required}, {"stride", &stride}, {"padding", &padding}}; }
  Value operator()(Scope&, const Value& x) const { return ops::avg_pool2d(x, kernel, stride, padding); }
};

/// Each channel's mean: [channels, height, width] becomes [channels].
struct GlobalAvgPool2d {
  static constexpr auto type = "global_avg_pool2d";
  Value operator()(Scope&, const Value& x) const { return ops::reshape(ops::adaptive_avg_pool2d(x, 1), {-1}); }
};

struct AdaptiveAvgPool2d {
  Size2 size;

  static constexpr auto type = "adaptive_avg_pool2d";
  std::vector<Key> keys() { return {{"size", &size, Key::required}}; }
  Value operator()(Scope&, const Value& x) const { return ops::adaptive_avg_pool2d(x, size); }
};

struct AdaptiveMaxPool2d {
  Size2 size;

  static constexpr auto type = "adaptive_max_pool2d";
  std::vector<Key> keys() { return {{"size", &size, Key::required}}; }
  Value operator()(Scope&, const Value& x) const { return ops::adaptive_max_pool2d(x, size); }
};

struct Upsample {
  Size2 scale = 2;
  Upsampling mode = Upsampling::nearest;

  static constexpr auto type = "upsample";
  std::vector<Key> keys() { return {{"scale", &scale}, {"mode", &mode}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

}  // namespace yoke
