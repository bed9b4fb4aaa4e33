#include "yoke/layers/max_pool2d.hpp"

#include "yoke/codelets/pool/max_pool2d.hpp"
#include "yoke/layers/windows.hpp"

namespace yoke {

Recorded detail::record_max_pool(Pass& pass, const Tensor& x, const Window& window, bool after_relu) {
  const Shape& in = x.shape();
  const Tensor y = pass.temporary({in[0], window.y.outputs(in[1]), window.x.outputs(in[2]), in[3]});
  const Tensor choice = pass.temporary(y.shape(), DType::i32);
  pass.call<MaxPool2dForward>(x, y, choice, window, after_relu);
  return {y, [=](Pass& back, const Tensor& dy) {
            Tensor dx = back.like(x);
            back.call<MaxPool2dBackward>(dy, choice, dx, window);
            return dx;
          }};
}

Shape MaxPool2d::set_up(Setup& setup) const { return detail::pool_over(setup, detail::window_of(*this)); }

Recorded MaxPool2d::record(Pass& pass, const Tensor& x) const {
  return detail::record_max_pool(pass, x, detail::window_of(*this), false);
}

}  // namespace yoke
