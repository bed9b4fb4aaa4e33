#include "yoke/codelets/elementwise/dropout.hpp"

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class S>
void ApplyDropout<S>::cpu(CpuContext& context, In<S, 2> x, In<Index> step, In<S> added, Out<S, 2> y,
                          Untimed<DropoutMask> mask, T scale) {
  const Index width = x.extent(1);
  for_each_row(context, x.extent(0), width, [=](Index n) {
    const Random sample = mask.value.of(step[0], n);
    const auto kept = [=](Index i) -> T { return x[n * width + i] * (mask.value.keeps(sample, i) ? scale : 0); };
    if (added) return across(width, [=](Index i) { store(y[n * width + i], kept(i) + added[n * width + i]); });
    across(width, [=](Index i) { store(y[n * width + i], kept(i)); });
  });
}

template <class T>
void DrawUniform<T>::cpu(CpuContext& context, In<Index> step, Out<T, 2> y, Untimed<DropoutMask> mask) {
  for_each_row(context, y.extent(0), y.extent(1), [=](Index n) {
    across(y.extent(1), [=, sample = mask.value.of(step[0], n)](Index i) { y(n, i) = at(sample, i); });
  });
}

YOKE_INSTANTIATE_WITH_BF16(ApplyDropout);
YOKE_INSTANTIATE(DrawUniform);

}  // namespace yoke::detail
