#pragma once

#include "yoke/layers/layer.hpp"

namespace yoke {

/// PyTorch's Linear.
struct Dense {
  int units = 0;
  bool bias = true;

  static constexpr auto type = "dense";
  std::vector<Key> keys() { return {{"units", &units, Key::required}, {"bias", &bias}}; }
  Value operator()(Scope& scope, const Value& x) const;
};

}  // namespace yoke
