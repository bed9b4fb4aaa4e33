#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

/// A trained vector for each token. Its first weights have a deviation of 1, as PyTorch's do, but are uniform.
struct Embedding {
  int tokens = 0, features = 0;

  static constexpr auto type = "embedding";
  std::vector<Key> keys() { return {{"tokens", &tokens, Key::required}, {"features", &features, Key::required}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

/// Adds a trained vector to each step of [steps, features].
struct PositionEmbedding {
  int steps = 0;  ///< the most that a sequence may have

  static constexpr auto type = "position_embedding";
  std::vector<Key> keys() { return {{"steps", &steps, Key::required}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

/// Multi-head attention on [steps, features], with the dense layers `query`, `key`, `value` and `output`. The keys and
/// values come from a second input if there is one. Padding that the data's lengths mark is not seen.
struct Attention {
  int heads = 0;
  int key_heads = 0;  ///< that the heads share; by default each has its own
  bool causal = false;
  double rotary = 0;  ///< the base of rotary positions, such as 10000; by default there are none
  double dropout = 0;
  bool bias = true;

  static constexpr auto type = "attention";
  std::vector<Key> keys() {
    return {{"heads", &heads, Key::required},
            {"key_heads", &key_heads},
            {"causal", &causal},
            {"rotary", &rotary},
            {"dropout", &dropout},
            {"bias", &bias}};
  }
  Value operator()(Scope& scope, const std::vector<Value>& inputs) const;
};

}  // namespace yoke
