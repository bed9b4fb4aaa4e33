#include "yoke/codelets/norm/softmax.hpp"

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class T>
void SoftmaxForward<T>::cpu(CpuContext& context, In<T, 2> x, Out<T, 2> y) {
  for_each_row(context, x.extent(0), x.extent(1), [=](Index n) { row<Serial>(x.extent(1), &x(n, 0), &y(n, 0)); });
}

template <class T>
void SoftmaxBackward<T>::cpu(CpuContext& context, In<T, 2> y, In<T, 2> dy, Out<T, 2> dx) {
  for_each_row(context, y.extent(0), y.extent(1),
               [=](Index n) { row<Serial>(y.extent(1), &y(n, 0), &dy(n, 0), &dx(n, 0)); });
}

YOKE_INSTANTIATE(SoftmaxForward);
YOKE_INSTANTIATE(SoftmaxBackward);

}  // namespace yoke::detail
