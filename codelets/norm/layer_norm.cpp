#include "yoke/codelets/norm/layer_norm.hpp"

#include <algorithm>

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class T>
void LayerNormForward<T>::cpu(CpuContext& context, In<T, 2> x, In<T> w, In<T> b, Out<T, 2> y, Out<T, 2> moments,
                              T eps) {
  for_each_row(context, x.extent(0), x.extent(1), [=](Index n) { row<Serial>(n, x, w, b, y, moments, eps); });
}

template <class T>
void LayerNormBackward<T>::cpu(CpuContext& context, In<T, 2> x, In<T> w, In<T, 2> moments, In<T, 2> dy, Out<T, 2> dx,
                               Out<T> dw, Out<T> db) {
  const Index rows = x.extent(0), width = x.extent(1);
  if (dx) {
    for_each_row(context, rows, width, [=](Index n) { row<Serial>({n, x, moments}, w, &dy(n, 0), &dx(n, 0)); });
  }
  context.parallel_for(width, std::max<Index>(team_grain / rows, 64), [&](Index first, Index last, int) {
    std::fill(dw.data + first, dw.data + last, T{});
    std::fill(db.data + first, db.data + last, T{});
    vectorized([=] {
      for (Index n = 0; n < rows; ++n) {
        const Normal normal(n, x, moments);
        const T* gradient = &dy(n, 0);
#pragma omp simd
        for (Index i = first; i < last; ++i) dw[i] += gradient[i] * normal[i], db[i] += gradient[i];
      }
    });
  });
}

YOKE_INSTANTIATE(LayerNormForward);
YOKE_INSTANTIATE(LayerNormBackward);

}  // namespace yoke::detail
