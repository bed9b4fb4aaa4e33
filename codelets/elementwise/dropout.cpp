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

YOKE_INSTANTIATE(ApplyDropout);

}  // namespace yoke::detail
