#include "yoke/codelets/elementwise/sum.hpp"

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class T>
void Sum<T>::cpu(CpuContext& context, In<T> a, In<T> b, In<T> c, In<T> d, Out<T> y) {
  const auto add = [&](auto... terms) {
    for_each(context, y.size(), [=](Index i) { store(y[i], (... + static_cast<Computed<T>>(terms[i]))); });
  };
  if (d) return add(a, b, c, d);
  if (c) return add(a, b, c);
  return b ? add(a, b) : add(a);
}

YOKE_INSTANTIATE(Sum);
template struct Sum<BFloat16>;

}  // namespace yoke::detail
