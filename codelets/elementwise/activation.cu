#include "yoke/codelets/elementwise/activation.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {

template <class T, class F>
void ActivationForward<T, F>::cuda(CudaContext& context, In<T> x, Out<T> y, T slope) {
  for_each(context, x.size(), [=] __device__(Index i) { y[i] = F::value(x[i], slope); });
}

template <class T, class F>
void ActivationBackward<T, F>::cuda(CudaContext& context, In<T> saved, In<T> dy, Out<T> dx, T slope) {
  for_each(context, dx.size(), [=] __device__(Index i) { dx[i] = (dy ? dy[i] : 1) * F::derivative(saved[i], slope); });
}

YOKE_INSTANTIATE_ACTIVATIONS(ActivationForward);
YOKE_INSTANTIATE_ACTIVATIONS(ActivationBackward);

}  // namespace yoke::detail
