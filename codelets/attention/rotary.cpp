#include "yoke/codelets/attention/rotary.hpp"

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class S>
void Rotate<S>::cpu(CpuContext& context, In<S, 4> x, In<T, 3> turns, Out<S, 4> y, bool interleaved, T direction) {
  const Index pairs = turns.extent(2), stride = interleaved ? 2 : 1, apart = interleaved ? 1 : pairs;
  for_each_row(context, x.size() / x.extent(3), x.extent(3), [=](Index row) {
    const T* const cosines = &turns(row / x.extent(2) % x.extent(1), 0, 0);
    across(pairs, [=](Index i) {
      const Index first = row * 2 * pairs + i * stride;
      turn(x[first], x[first + apart], cosines[i], direction * cosines[pairs + i], y[first], y[first + apart]);
    });
  });
}

YOKE_INSTANTIATE_WITH_BF16(Rotate);

}  // namespace yoke::detail
