#include "yoke/layers/softmax.hpp"

#include "yoke/codelets/norm/softmax.hpp"

namespace yoke {

Recorded Softmax::record(Pass& pass, const Tensor& x) const {
  const Tensor y = pass.like(x);
  pass.call<detail::SoftmaxForward>(x, y);
  return {y, [=](Pass& back, const Tensor& dy) {
            Tensor dx = back.like(dy);
            back.call<detail::SoftmaxBackward>(y, dy, dx);
            return dx;
          }};
}

}  // namespace yoke
