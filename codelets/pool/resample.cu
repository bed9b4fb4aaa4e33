#include "yoke/codelets/pool/resampling.hpp"
#include "yoke/codelets/support/coordinates.cuh"
#include "yoke/codelets/support/instantiate.hpp"

namespace yoke::detail {

template <class T>
void ResampleForward<T>::cuda(CudaContext& context, In<T, 3> x, Out<T, 3> y, Interpolation interpolation) {
  const Resampling<T> resampling(interpolation, x.extent(1), y.extent(1));
  fill_by_coordinates(context, y, [=] __device__(Index o, Index j, Index i) -> T {
    T sum = 0;
    resampling.for_each_input(j, [&](Index k, T weight) { sum += weight * x(o, k, i); });
    return sum;
  });
}

template <class T>
void ResampleBackward<T>::cuda(CudaContext& context, In<T, 3> dy, Out<T, 3> dx, Interpolation interpolation) {
  const Resampling<T> resampling(interpolation, dx.extent(1), dy.extent(1));
  fill_by_coordinates(context, dx, [=] __device__(Index o, Index k, Index i) -> T {
    T sum = 0;
    resampling.for_each_output(k, [&](Index j, T weight) { sum += weight * dy(o, j, i); });
    return sum;
  });
}

YOKE_INSTANTIATE(ResampleForward);
YOKE_INSTANTIATE(ResampleBackward);

}  // namespace yoke::detail
