#include "yoke/codelets/elementwise/activation.hpp"

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class T, class F>
void ActivationForward<T, F>::cpu(CpuContext& context, In<T> x, Out<T> y, T slope) {
  for_each(context, x.size(), [=](Index i) { y[i] = F::value(x[i], slope); });
}

template <class T, class F>
void ActivationBackward<T, F>::cpu(CpuContext& context, In<T> saved, In<T> dy, Out<T> dx, T slope) {
  if (dy) {
    for_each(context, dx.size(), [=](Index i) { dx[i] = dy[i] * F::derivative(saved[i], slope); });
  } else {
    for_each(context, dx.size(), [=](Index i) { dx[i] = F::derivative(saved[i], slope); });
  }
}

YOKE_INSTANTIATE_ACTIVATIONS(ActivationForward);
YOKE_INSTANTIATE_ACTIVATIONS(ActivationBackward);

}  // namespace yoke::detail
