#include "yoke/codelets/elementwise/dropout.hpp"

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class T>
void ApplyDropout<T>::cpu(CpuContext& context, In<T, 2> x, In<Index> step, Out<T, 2> y, Untimed<DropoutMask> mask,
                          T scale) {
  const Index width = x.extent(1);
  for_each_row(context, x.extent(0), width, [=](Index n) {
    const Random sample = mask.value.of(step[0], n);
    const auto drop = [=](Index i) { y[n * width + i] = x[n * width + i] * (mask.value.keeps(sample, i) ? scale : 0); };
#pragma omp simd
    for (Index i = 0; i < width; ++i) drop(i);
  });
}

template <class T>
void DrawUniform<T>::cpu(CpuContext& context, In<Index> step, Out<T, 2> y, Untimed<DropoutMask> mask) {
  for_each_row(context, y.extent(0), y.extent(1), [=](Index n) {
    across(y.extent(1), [=, sample = mask.value.of(step[0], n)](Index i) { y(n, i) = at(sample, i); });
  });
}

YOKE_INSTANTIATE(ApplyDropout);
YOKE_INSTANTIATE(DrawUniform);

}  // namespace yoke::detail
