#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

struct Relu {
  static constexpr auto type = "relu";
  Value operator()(Scope&, const Value& x) const { return ops::relu(x); }
};

struct LeakyRelu {
  double slope = 0.01;

  static constexpr auto type = "leaky_relu";
  std::vector<Key> keys() { return {{"slope", &slope}}; }
  Value operator()(Scope&, const Value& x) const { return ops::leaky_relu(x, slope); }
};

/// As a model's last layer it is folded into `bce`, and so never applied twice.
struct Sigmoid {
  static constexpr auto type = "sigmoid";
  Value operator()(Scope&, const Value& x) const { return ops::sigmoid(x); }
};

struct Tanh {
  static constexpr auto type = "tanh";
  Value operator()(Scope&, const Value& x) const { return ops::tanh(x); }
};

/// The exact form, with erf.
struct Gelu {
  static constexpr auto type = "gelu";
  Value operator()(Scope&, const Value& x) const { return ops::gelu(x); }
};

/// PyTorch's GELU(approximate="tanh").
struct GeluTanh {
  static constexpr auto type = "gelu_tanh";
  Value operator()(Scope&, const Value& x) const { return ops::gelu_tanh(x); }
};

struct Silu {
  static constexpr auto type = "silu";
  Value operator()(Scope&, const Value& x) const { return ops::silu(x); }
};

/// Over the last axis. As a model's last layer it is folded into `cross_entropy`, and so never applied twice.
struct Softmax {
  static constexpr auto type = "softmax";
  Value operator()(Scope&, const Value& x) const { return ops::softmax(x); }
};

}  // namespace yoke
