#include "yoke/layers/norm.hpp"

#include <fmt/core.h>

#include "yoke/graph/operations/batch_norm.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/operations/windows.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

Shape along(const Value& x, int axis) { return {x.shape()[detail::checked_axis(x, axis)]}; }

/// A weight of ones and a bias of zeros.
std::pair<Value, Value> affine(Scope& scope, const Shape& shape) {
  return {scope.parameter("weight", shape, {.centre = 1}), scope.parameter("bias", shape, {})};
}

Value normalise_channels(Scope& scope, const Value& x, double eps, double momentum) {
  detail::require_at_least("eps", eps, 1e-30);
  if (!(momentum >= 0 && momentum <= 1))
    throw InputError(fmt::format("'momentum' must be from 0 to 1, not {}", momentum));
  const Shape channels = along(x, 0);
  const auto [weight, bias] = affine(scope, channels);
  return detail::normalise_batch(
      {eps, momentum, scope.training() && !scope.is_frozen("weight")}, x, 0,
      {weight, bias, scope.buffer("running_mean", channels, 0), scope.buffer("running_var", channels, 1),
       scope.buffer("num_batches_tracked", {}, 0, true)});
}

}  // namespace

Value BatchNorm::operator()(Scope& scope, const Value& x) const {
  if (x.rank() == 2) {
    throw InputError(
        fmt::format("it takes [features] or [channels,height,width], but its input is {}; use layer_norm on sequences, "
                    "or batch_norm1d on [channels,length]",
                    to_string(x.shape())));
  }
  return normalise_channels(scope, x, eps, momentum);
}

Value BatchNorm1d::operator()(Scope& scope, const Value& x) const {
  return normalise_channels(scope, x, eps, momentum);
}

Value LayerNorm::operator()(Scope& scope, const Value& x) const {
  const auto [weight, bias] = affine(scope, along(x, -1));
  return ops::layer_norm(x, weight, bias, eps);
}

Value RmsNorm::operator()(Scope& scope, const Value& x) const {
  return ops::rms_norm(x, scope.parameter("weight", along(x, -1), {.centre = 1}), eps);
}

Value GroupNorm::operator()(Scope& scope, const Value& x) const {
  const auto [weight, bias] = affine(scope, along(x, 0));
  return ops::group_norm(x, groups, weight, bias, eps);
}

}  // namespace yoke
