#include "yoke/layers/dense.hpp"

#include "yoke/codelets/matmul/dense.hpp"
#include "yoke/layers/fused_records.hpp"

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
  return detail::record_dense(pass, x, detail::FusedActivation::none);
}

Recorded detail::record_dense(Pass& pass, const Tensor& x, FusedActivation activation) {
  const Tensor w = pass.parameter("weight"), y = pass.output();
  pass.call<DenseForward>(x, w, pass.parameter("bias"), y, activation, pass.precision());
  return {y, [=, saved = activation == FusedActivation::none ? Tensor() : y](Pass& back, const Tensor& dy) {
            Tensor dx = back.input_gradient(x);
            back.call<DenseBackward>(x, w, saved, dy, dx, back.gradient("weight"), back.gradient("bias"), activation,
                                     back.precision());
            return dx;
          }};
}

}  // namespace yoke
