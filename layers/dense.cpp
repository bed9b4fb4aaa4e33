#include "yoke/layers/dense.hpp"

#include "yoke/codelets/dense.hpp"

namespace yoke {

Shape Dense::set_up(Setup& setup) const {
  Setup::require_at_least("units", units, 1);
  const Init init = Init::for_fan_in(setup.features());
  setup.parameter("weight", {units, setup.features()}, init);
  if (bias) setup.parameter("bias", {units}, init);
  Shape output = setup.input();
  output[output.rank() - 1] = units;
  return output;
}

Recorded Dense::record(Pass& pass, const Tensor& x) const {
  const Tensor w = pass.parameter("weight"), y = pass.output();
  pass.call<detail::DenseForward>(x, w, pass.parameter("bias"), y, pass.precision());
  return {y, [=](Pass& back, const Tensor& dy) {
            Tensor dx = back.input_gradient(x);
            back.call<detail::DenseBackward>(x, w, dy, dx, back.gradient("weight"), back.gradient("bias"),
                                             back.precision());
            return dx;
          }};
}

}  // namespace yoke
