#pragma once

#include "yoke/layers/layer.hpp"

// Layers in which branches meet.
namespace yoke {

/// The sum of two or more inputs, broadcast as in NumPy.
struct Add {
  static constexpr auto type = "add";
  Value operator()(Scope& scope, const std::vector<Value>& inputs) const;
};

/// Their product.
struct Mul {
  static constexpr auto type = "mul";
  Value operator()(Scope& scope, const std::vector<Value>& inputs) const;
};

struct Concat {
  int axis = 0;  ///< of a sample

  static constexpr auto type = "concat";
  std::vector<Key> keys() { return {{"axis", &axis}}; }
  Value operator()(Scope& scope, const std::vector<Value>& inputs) const;
};

/// layers(x) + shortcut(x)
struct Residual {
  std::vector<Layer> layers;
  std::vector<Layer> shortcut;  ///< the identity when empty

  static constexpr auto type = "residual";
  std::vector<Key> keys() { return {{"layers", &layers, Key::required}, {"shortcut", &shortcut}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

}  // namespace yoke
