#include "yoke/training/batch.hpp"

#include <algorithm>

#include "yoke/runtime/error.hpp"

namespace yoke {

Array join_inputs(const std::vector<Array>& inputs) {
  const Index samples = inputs.empty() || inputs[0].shape().rank() == 0 ? 0 : inputs[0].shape()[0];
  Index width = 0;
  DType dtype = samples > 0 ? inputs[0].dtype() : DType::f32;
  for (const Array& input : inputs) {
    if (samples == 0 || input.shape().rank() == 0 || input.shape()[0] != samples)
      throw InputError("each input must hold the same number of samples, and at least one");
    width += input.size() / samples;
    if (input.dtype() != dtype) dtype = DType::f64;  // which holds them all
  }
  Array joined(dtype, {samples, width});
  for (Index n = 0; n < samples; ++n) {
    auto to = joined.rows(n, 1).bytes().begin();
    for (const Array& input : inputs) to = std::ranges::copy(input.rows(n, 1).converted(dtype).bytes(), to).out;
  }
  return joined;
}

}  // namespace yoke
