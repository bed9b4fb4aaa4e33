#include "yoke/layers/avg_pool2d.hpp"

#include "yoke/codelets/pool/avg_pool2d.hpp"
#include "yoke/layers/windows.hpp"

namespace yoke {

Shape AvgPool2d::set_up(Setup& setup) const { return detail::pool_over(setup, detail::window_of(*this)); }

Recorded AvgPool2d::record(Pass& pass, const Tensor& x) const {
  const detail::Window window = detail::window_of(*this);
  const Tensor y = pass.output();
  pass.call<detail::AvgPool2dForward>(x, y, window);
  return {y, [=](Pass& back, const Tensor& dy) {
            Tensor dx = back.like(x);
            back.call<detail::AvgPool2dBackward>(dy, dx, window);
            return dx;
          }};
}

Recorded GlobalAvgPool2d::record(Pass& pass, const Tensor& x) const {
  const Shape& in = x.shape();
  const Shape by_pixel{in[0], in[1] * in[2], in[3]};
  const Tensor y = pass.output();
  pass.call<detail::GlobalAvgPool2dForward>(x.reshaped(by_pixel), y);
  return {y, [=](Pass& back, const Tensor& dy) {
            Tensor dx = back.like(x);
            back.call<detail::GlobalAvgPool2dBackward>(dy, dx.reshaped(by_pixel));
            return dx;
          }};
}

}  // namespace yoke
