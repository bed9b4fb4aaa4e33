#include "yoke/codelets/elementwise/transpose.hpp"

#include <algorithm>

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class T>
void Transpose<T>::cpu(CpuContext& context, In<T, 3> x, Out<T, 3> y) {
  constexpr Index tile = 32;  // keeps the lines that are read with a stride in the first cache
  const Index rows = x.extent(1), columns = x.extent(2);
  context.parallel_for(x.extent(0), team_grain / (rows * columns) + 1, [=](Index first, Index last, int) {
    for (Index n = first; n < last; ++n) {
      const T* from = &x(n, 0, 0);
      T* to = &y(n, 0, 0);
      for (Index top = 0; top < rows; top += tile) {
        const Index bottom = std::min(top + tile, rows);
        for (Index j = 0; j < columns; ++j) {
          for (Index i = top; i < bottom; ++i) to[j * rows + i] = from[i * columns + j];
        }
      }
    }
  });
}

YOKE_INSTANTIATE(Transpose);

}  // namespace yoke::detail
