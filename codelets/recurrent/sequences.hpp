#pragma once

#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// The number of valid steps of each sample, from 1 to `steps`. Without `table` every sample is whole.
struct Lengths {
  const std::int32_t* table;
  Index steps;

  YOKE_HOST_DEVICE Index operator[](Index sample) const { return table ? table[sample] : steps; }
};

}  // namespace yoke::detail
