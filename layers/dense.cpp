#include "yoke/layers/dense.hpp"

#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/operations/windows.hpp"

namespace yoke {

Value Dense::operator()(Scope& scope, const Value& x) const {
  detail::require_at_least("units", units, 1);
  const Index features = x.shape()[detail::checked_axis(x, -1)];
  const Init init = Init::for_fan_in(features);
  const Value weight = scope.parameter("weight", {units, features}, init);
  return ops::linear(x, weight, bias ? scope.parameter("bias", {units}, init) : Value());
}

}  // namespace yoke
