// Softmax, and the norms that look at one sample.

#include "yoke/graph/operations/norm.hpp"

#include <fmt/core.h>

#include "yoke/codelets/norm/layer_norm.hpp"
#include "yoke/codelets/norm/softmax.hpp"
#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/operations/windows.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

using namespace detail;

/// Along the axis that is innermost in memory, from the inputs x, weight and bias. Without a bias it is an RMS norm.
struct RowNorm final : Operation {
  explicit RowNorm(double epsilon) : eps(epsilon) {}

  EmitBackward emit(Emitter& emitter) const override {
    const Tensor x = as_rows(emitter.input(0)), w = emitter.input(1), b = emitter.input(2);
    const Tensor moments = emitter.temporary({x.shape()[0], 2}, emitter.real());
    const bool centres = static_cast<bool>(b);
    emitter.call_on<LayerNormForward>(x, w, b, as_rows(emitter.output()), moments, eps, centres);
    return [=](Emitter& back, const Tensor& dy) {
      back.call_on<LayerNormBackward>(x, w, moments, as_rows(dy), as_rows(back.residual().tensor),
                                      as_rows(back.output(0)), back.output_or_scratch(1, w),
                                      back.output_or_scratch(2, w), centres);
    };
  }

  bool backward_takes_residual() const override { return true; }

  double eps;
};

Value in_rows_along(const Value& x, int axis, DType dtype) {
  return convert(x, x.type().layout.with_innermost(checked_axis(x, axis), x.rank()), dtype);
}

constexpr double least_eps = 1e-30;

Value normalise_rows(const Value& x, const Value& weight, const Value& bias, double eps) {
  require_at_least("eps", eps, least_eps);
  const Value rows = in_rows_along(x, -1, activation_type(x));
  const Shape features{x.shape().back()};
  const Value w = weight ? convert_weight("weight", weight, features)
                         : full(x.graph(), {features, x.graph().real(), Batching::shared}, 1);
  return x.graph().add(RowNorm(eps), {rows, w, convert_weight("bias", bias, features)}, rows.type());
}

}  // namespace

EmitBackward op::RowSoftmax::emit(Emitter& emitter) const {
  const Tensor y = as_rows(emitter.output());
  emitter.call<SoftmaxForward>(as_rows(emitter.input()), y);
  return [=](Emitter& back, const Tensor& dy) { back.call<SoftmaxBackward>(y, as_rows(dy), as_rows(back.output())); };
}

Value ops::softmax(const Value& x, int axis) {
  const Value rows = in_rows_along(x, axis, x.graph().real());
  return x.graph().add(op::RowSoftmax(), {rows}, rows.type());
}

Value ops::log_softmax(const Value& x, int axis) {
  const Value shifted = widened(x) - detach(amax(x, {axis}, true));
  return shifted - log(sum(exp(shifted), {axis}, true));
}

Value ops::layer_norm(const Value& x, const Value& weight, const Value& bias, double eps) {
  if (!weight || !bias) throw InputError("layer_norm needs a weight and a bias");
  return normalise_rows(x, weight, bias, eps);
}

Value ops::rms_norm(const Value& x, const Value& weight, double eps) { return normalise_rows(x, weight, {}, eps); }

Value ops::group_norm(const Value& x, int groups, const Value& weight, const Value& bias, double eps) {
  require_at_least("eps", eps, least_eps);
  require_at_least("groups", groups, 1);
  const Index channels = x.shape()[checked_axis(x, 0)];
  if (channels % groups != 0) {
    throw InputError(
        fmt::format("{} groups must divide the channels of input {}; change 'groups'", groups, to_string(x.shape())));
  }
  const Shape by_channel{groups, channels / groups, 1};
  const Value grouped = reshape(x, {groups, channels / groups, -1});
  const Value centred = grouped - mean(grouped, {1, 2}, true);
  Value y = centred * rsqrt(mean(square(centred), {1, 2}, true) + eps);
  if (weight) y = y * reshape(convert_weight("weight", weight, {channels}), by_channel);
  if (bias) y = y + reshape(convert_weight("bias", bias, {channels}), by_channel);
  return reshape(y, x.shape());
}

}  // namespace yoke
