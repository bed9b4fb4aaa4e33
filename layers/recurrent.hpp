#pragma once

#include "yoke/layers/layer.hpp"

// Layers over [steps, features]. Each gives the last valid step's [units], or with `return_sequences` every step's
// [steps, units], which are zero in a sequence's padding.
namespace yoke {

/// PyTorch's LSTM with one layer.
struct Lstm {
  int units = 0;
  bool return_sequences = false;

  static constexpr auto type = "lstm";
  std::vector<Key> keys() { return {{"units", &units, Key::required}, {"return_sequences", &return_sequences}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

/// PyTorch's GRU with one layer.
struct Gru {
  int units = 0;
  bool return_sequences = false;

  static constexpr auto type = "gru";
  std::vector<Key> keys() { return {{"units", &units, Key::required}, {"return_sequences", &return_sequences}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

/// A recurrence without parameters that is parallel in time. Its input is [steps, 3 * units] and holds a, f and o.
/// From F = O = c = 0, each step does F += f, O += o, c = tanh(a) + sigmoid(F) * c and y = tanh(c) * sigmoid(O).
struct GatedScan {
  int units = 0;
  bool return_sequences = false;

  static constexpr auto type = "gated_scan";
  std::vector<Key> keys() { return {{"units", &units, Key::required}, {"return_sequences", &return_sequences}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

}  // namespace yoke
