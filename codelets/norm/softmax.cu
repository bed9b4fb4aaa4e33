#include "yoke/codelets/norm/softmax.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {

template <class T>
void SoftmaxForward<T>::cuda(CudaContext& context, In<T, 2> x, Out<T, 2> y) {
  for_each_row(context, x.extent(0), [=] __device__(Index n) { row<Warp>(x.extent(1), &x(n, 0), &y(n, 0)); });
}

template <class T>
void SoftmaxBackward<T>::cuda(CudaContext& context, In<T, 2> y, In<T, 2> dy, Out<T, 2> dx) {
  for_each_row(context, y.extent(0),
               [=] __device__(Index n) { row<Warp>(y.extent(1), &y(n, 0), &dy(n, 0), &dx(n, 0)); });
}

YOKE_INSTANTIATE(SoftmaxForward);
YOKE_INSTANTIATE(SoftmaxBackward);

}  // namespace yoke::detail
