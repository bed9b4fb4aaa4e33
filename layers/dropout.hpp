#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

/// In training, zeroes each value with probability `p` and divides the others by 1 - p.
struct Dropout {
  double p = 0.5;

  static constexpr auto type = "dropout";
  std::vector<Key> keys() { return {{"p", &p}}; }
  Shape set_up(Setup& setup) const;
  Recorded record(Pass& pass, const Tensor& x) const;
};

}  // namespace yoke
