#include "yoke/codelets/instantiate.hpp"
#include "yoke/codelets/launch.cuh"
#include "yoke/codelets/sum.hpp"

namespace yoke::detail {

template <class T>
void Sum<T>::cuda(CudaContext& context, In<T> a, In<T> b, In<T> c, In<T> d, Out<T> y) {
  for_each(context, y.size(),
           [=] __device__(Index i) { y[i] = a[i] + (b ? b[i] : 0) + (c ? c[i] : 0) + (d ? d[i] : 0); });
}

YOKE_INSTANTIATE(Sum);

}  // namespace yoke::detail
