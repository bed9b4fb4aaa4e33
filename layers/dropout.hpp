#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

/// In training, zeroes each value with probability `p` and divides the others by 1 - p.
struct Dropout {
  double p = 0.5;

  static constexpr auto type = "dropout";
  std::vector<Key> keys() { return {{"p", &p}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

}  // namespace yoke
