#include "yoke/codelets/attention/rotary.hpp"

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class T>
void Rotate<T>::cpu(CpuContext& context, In<T, 3> x, In<T, 3> turns, Out<T, 3> y, bool interleaved, T direction) {
  for_each_row(context, x.extent(0) * x.extent(1), x.extent(2), [=](Index row) {
    across(turns.extent(1), [=](Index i) { pair(x, turns, y, interleaved, direction, row, i); });
  });
}

YOKE_INSTANTIATE(Rotate);

}  // namespace yoke::detail
