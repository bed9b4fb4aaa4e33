#include "yoke/codelets/pool/resampling.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {
namespace {

/// Row j of `to` is a weighted sum of rows of `from`, which `for_each_term(j, visit)` names.
template <class T, class Terms>
void mix_rows(CpuContext& context, In<T, 3> from, Out<T, 3> to, const Terms& for_each_term) {
  const Index length = to.extent(1), inner = to.extent(2);
  for_each_row(context, to.extent(0) * length, inner * (from.extent(1) / length + 2), [=](Index row) {
    T* const sums = to.data + row * inner;
    const T* const rows = &from(row / length, 0, 0);
    std::fill_n(sums, inner, T{});
    for_each_term(row % length,
                  [=](Index k, T weight) { across(inner, [=](Index i) { sums[i] += weight * rows[k * inner + i]; }); });
  });
}

}  // namespace

template <class T>
void ResampleForward<T>::cpu(CpuContext& context, In<T, 3> x, Out<T, 3> y, Interpolation interpolation) {
  const Resampling<T> resampling(interpolation, x.extent(1), y.extent(1));
  mix_rows(context, x, y, [=](Index j, const auto& visit) { resampling.for_each_input(j, visit); });
}

template <class T>
void ResampleBackward<T>::cpu(CpuContext& context, In<T, 3> dy, Out<T, 3> dx, Interpolation interpolation) {
  const Resampling<T> resampling(interpolation, dx.extent(1), dy.extent(1));
  mix_rows(context, dy, dx, [=](Index k, const auto& visit) { resampling.for_each_output(k, visit); });
}

YOKE_INSTANTIATE(ResampleForward);
YOKE_INSTANTIATE(ResampleBackward);

}  // namespace yoke::detail
