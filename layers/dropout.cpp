#include "yoke/layers/dropout.hpp"

#include <fmt/core.h>

#include "yoke/graph/operations/dropout.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {

Value Dropout::operator()(Scope& scope, const Value& x) const {
  if (!(p >= 0 && p <= 1)) {
    throw InputError(fmt::format("'p' is the fraction of values to drop and must be from 0 to 1, not {}", p));
  }
  return scope.training() && p > 0 ? detail::dropout(x, p, scope.next_seed()) : x;
}

}  // namespace yoke
