#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

/// PyTorch's BatchNorm1d on [features] and BatchNorm2d on images. A training batch with one value per channel gives
/// the bias and leaves the running variance alone. If its weight is frozen, it keeps its statistics too.
struct BatchNorm {
  double eps = 1e-5;
  double momentum = 0.1;

  static constexpr auto type = "batch_norm";
  std::vector<Key> keys() { return {{"eps", &eps}, {"momentum", &momentum}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

/// The same on [channels, length], as `Conv1d` gives.
struct BatchNorm1d {
  double eps = 1e-5;
  double momentum = 0.1;

  static constexpr auto type = "batch_norm1d";
  std::vector<Key> keys() { return {{"eps", &eps}, {"momentum", &momentum}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

/// Over the last axis.
struct LayerNorm {
  double eps = 1e-5;

  static constexpr auto type = "layer_norm";
  std::vector<Key> keys() { return {{"eps", &eps}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

/// Over the last axis.
struct RmsNorm {
  double eps = 0x1p-23;  ///< PyTorch's in f32

  static constexpr auto type = "rms_norm";
  std::vector<Key> keys() { return {{"eps", &eps}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

/// Over each group of the first axis's channels.
struct GroupNorm {
  int groups = 0;
  double eps = 1e-5;

  static constexpr auto type = "group_norm";
  std::vector<Key> keys() { return {{"groups", &groups, Key::required}, {"eps", &eps}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

}  // namespace yoke
