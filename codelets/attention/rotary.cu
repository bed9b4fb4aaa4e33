#include "yoke/codelets/attention/rotary.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {

template <class T>
void Rotate<T>::cuda(CudaContext& context, In<T, 3> x, In<T, 3> turns, Out<T, 3> y, bool interleaved, T direction) {
  const Index pairs = turns.extent(1);
  for_each(context, x.size() / 2,
           [=] __device__(Index i) { pair(x, turns, y, interleaved, direction, i / pairs, i % pairs); });
}

YOKE_INSTANTIATE(Rotate);

}  // namespace yoke::detail
