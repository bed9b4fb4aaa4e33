#include "yoke/layers/layer_norm.hpp"

#include "yoke/codelets/norm/layer_norm.hpp"

namespace yoke {

Shape LayerNorm::set_up(Setup& setup) const {
  Setup::require_at_least("eps", eps, 1e-30);
  setup.parameter("weight", {setup.features()}, {.centre = 1});
  setup.parameter("bias", {setup.features()}, {});
  return setup.input();
}

Recorded LayerNorm::record(Pass& pass, const Tensor& x) const {
  Shape two_per_row = x.shape();
  two_per_row[two_per_row.rank() - 1] = 2;
  const Tensor w = pass.parameter("weight"), y = pass.like(x), moments = pass.temporary(two_per_row);
  pass.call<detail::LayerNormForward>(x, w, pass.parameter("bias"), y, moments, eps);
  return {y, [=](Pass& back, const Tensor& dy) {
            Tensor dx = back.input_gradient(x);
            back.call<detail::LayerNormBackward>(x, w, moments, dy, dx, back.gradient("weight"), back.gradient("bias"));
            return dx;
          }};
}

}  // namespace yoke
