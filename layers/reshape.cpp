#include "yoke/layers/reshape.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"

namespace yoke {

Shape Reshape::set_up(Setup& setup) const {
  const Shape& input = setup.input();
  if (input[0] == any_steps) {
    throw InputError(
        fmt::format("input {} has no fixed number of steps; fix it in the model's input, or reduce the sequence "
                    "with a recurrent layer first",
                    to_string(input)));
  }
  if (shape.rank() < 1 || shape.rank() > 3 || std::ranges::count(shape, -1) > 1 ||
      std::ranges::any_of(shape, [](Index extent) { return extent < -1 || extent == 0; })) {
    throw InputError(
        fmt::format("shape {} must have one to three positive extents, one of which may be -1", to_string(shape)));
  }
  Shape output = shape;
  if (const Index* open = std::ranges::find(shape, -1); open != shape.end()) {
    Index& extent = output[static_cast<int>(open - shape.begin())];
    extent = 1;
    extent = input.size() / output.size();
  }
  if (output.size() != input.size()) {
    throw InputError(fmt::format("shape {} does not hold the {} values of input {}; change 'shape'", to_string(shape),
                                 input.size(), to_string(input)));
  }
  return output;
}

// The only work is turning images between channels-last and PyTorch's order, which `on_last_axis` has recorded.
Recorded Reshape::record(Pass& pass, const Tensor& x) const {
  return {x.reshaped(pass.output().shape()),
          [shape = x.shape()](Pass&, const Tensor& dy) { return dy.reshaped(shape); }};
}

}  // namespace yoke
