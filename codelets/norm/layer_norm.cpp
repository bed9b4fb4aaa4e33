#include "yoke/codelets/norm/layer_norm.hpp"

#include <algorithm>

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class S>
void LayerNormForward<S>::cpu(CpuContext& context, In<S, 2> x, In<T> w, In<T> b, Out<S, 2> y, Out<T, 2> moments, T eps,
                              bool centres) {
  for_each_row(context, x.extent(0), x.extent(1), [=](Index n) { row<Serial>(n, x, w, b, y, moments, eps, centres); });
}

template <class S>
void LayerNormBackward<S>::cpu(CpuContext& context, In<S, 2> x, In<T> w, In<T, 2> moments, In<S, 2> dy, In<S, 2> added,
                               Out<S, 2> dx, Out<T> dw, Out<T> db, bool centres) {
  const Index rows = x.extent(0), width = x.extent(1);
  for_each_row(context, dx ? rows : 0, width, [=](Index n) {
    row<Serial>({n, x, moments, centres}, w, &dy(n, 0), added ? &added(n, 0) : nullptr, &dx(n, 0), centres);
  });
  context.parallel_for(width, std::max<Index>(team_grain / rows, 64), [&](Index first, Index last, int) {
    std::fill(dw.data + first, dw.data + last, T{});
    std::fill(db.data + first, db.data + last, T{});
    vectorized([=] {
      for (Index n = 0; n < rows; ++n) {
        const Normal normal(n, x, moments, centres);
        const S* gradient = &dy(n, 0);
#pragma omp simd
        for (Index i = first; i < last; ++i) dw[i] += gradient[i] * normal[i], db[i] += gradient[i];
      }
    });
  });
}

YOKE_INSTANTIATE_WITH_BF16(LayerNormForward);
YOKE_INSTANTIATE_WITH_BF16(LayerNormBackward);

}  // namespace yoke::detail
