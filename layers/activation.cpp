#include "yoke/layers/activation.hpp"

#include "yoke/codelets/elementwise/activation.hpp"

namespace yoke {
namespace {

template <class F>
Recorded record_activation(Pass& pass, const Tensor& x, double slope = 0) {
  const Tensor y = pass.like(x);
  pass.call<detail::ActivationForward, F>(x, y, slope);
  return {y, [slope, saved = F::derives_from_output ? y : x](Pass& back, const Tensor& dy) {
            Tensor dx = back.like(dy);
            back.call<detail::ActivationBackward, F>(saved, dy, dx, slope);
            return dx;
          }};
}

}  // namespace

Recorded Relu::record(Pass& pass, const Tensor& x) const { return record_activation<detail::ReluFunction>(pass, x); }

Recorded LeakyRelu::record(Pass& pass, const Tensor& x) const {
  return record_activation<detail::LeakyReluFunction>(pass, x, slope);
}

Recorded Sigmoid::record(Pass& pass, const Tensor& x) const {
  return record_activation<detail::SigmoidFunction>(pass, x);
}

Recorded Tanh::record(Pass& pass, const Tensor& x) const { return record_activation<detail::TanhFunction>(pass, x); }

Recorded Gelu::record(Pass& pass, const Tensor& x) const { return record_activation<detail::GeluFunction>(pass, x); }

}  // namespace yoke
