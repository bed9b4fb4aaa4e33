#include "yoke/layers/reshape.hpp"

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"

namespace yoke {

Value Reshape::operator()(Scope& scope, const Value& x) const {
  if (shape.rank() < 1 || shape.rank() > 3) {
    throw InputError(
        fmt::format("shape {} must have one to three positive extents, one of which may be -1", to_string(shape)));
  }
  const Value y = ops::reshape(x, shape);
  if (!scope.lengths() || y.rank() != 2 || (x.rank() == 2 && x.shape()[0] == y.shape()[0])) return y;
  throw InputError(
      fmt::format("it makes a sequence {} from {}, but the data's lengths count the steps of the model's input; "
                  "keep those steps, or leave the lengths out",
                  to_string(y.shape()), to_string(x.shape())));
}

}  // namespace yoke
