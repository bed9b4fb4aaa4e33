#pragma once

#include <vector>

#include "yoke/runtime/array.hpp"

namespace yoke {

/// Samples in host memory. Each array has them on its first axis, and may have any type.
struct Batch {
  std::vector<Array> inputs;  ///< one for each of the model's, in their order
  Array targets;              ///< as in a Dataset
  Array lengths;              ///< the valid steps of the first input's sequences; none when all are whole
};

/// The features of a Dataset for a model with `inputs`: each sample's arrays, flattened and joined.
Array join_inputs(const std::vector<Array>& inputs);

}  // namespace yoke
