#include "yoke/codelets/indexing/take.hpp"

#include <algorithm>

#include "yoke/codelets/indexing/positions.hpp"
#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class T>
void TakeAlongAxis<T>::cpu(CpuContext& context, In<T, 3> x, In<std::int32_t, 3> positions, Out<T, 3> y) {
  const Positions at{positions, x.extent(1)};
  const Index count = y.extent(1), inner = y.extent(2);
  for_each_row(context, y.extent(0) * count, inner, [=](Index row) {
    const Index o = row / count, j = row % count;
    T* const to = &y(o, j, 0);
    if (at.is_same_along_rows() && at.is_valid(at(o, j, 0))) {
      across(inner, [to, from = &x(o, at(o, j, 0), 0)](Index i) { to[i] = from[i]; });
    } else {
      for (Index i = 0; i < inner; ++i) to[i] = at.is_valid(at(o, j, i)) ? x(o, at(o, j, i), i) : NAN;
    }
  });
}

template <class T>
void ScatterAdd<T>::cpu(CpuContext& context, In<T, 3> x, In<std::int32_t, 3> positions, Out<T, 3> y) {
  const Positions at{positions, y.extent(1)};
  const Index outer = x.extent(0), count = x.extent(1), inner = x.extent(2);
  for_each(context, y.size(), [=](Index i) { y[i] = 0; });
  // A team shares the columns, so that each sum keeps its order.
  const Index width = round_up(divide_up(inner, divide_up(context.threads(), outer)), 16);
  const Index tiles = divide_up(inner, width);
  for_each_row(context, outer * tiles, count * std::min(width, inner), [=](Index item) {
    const Index o = item / tiles, first = item % tiles * width, columns = std::min(width, inner - first);
    for (Index j = 0; j < count; ++j) {
      const T* const from = &x(o, j, first);
      if (at.is_same_along_rows() && at.is_valid(at(o, j, 0))) {
        across(columns, [from, to = &y(o, at(o, j, 0), first)](Index i) { to[i] += from[i]; });
        continue;
      }
      for (Index i = 0; i < columns; ++i) {
        const Index position = at(o, j, first + i);
        y(o, at.target(position), first + i) += at.is_valid(position) ? from[i] : NAN;
      }
    }
  });
}

YOKE_INSTANTIATE(TakeAlongAxis);
YOKE_INSTANTIATE(ScatterAdd);

}  // namespace yoke::detail
