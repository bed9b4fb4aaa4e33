#include "yoke/codelets/elementwise/sum.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/pack.cuh"

namespace yoke::detail {
namespace {

struct Add {
  template <class... T>
  __device__ auto operator()(T... terms) const {
    return (... + terms);
  }
};

}  // namespace

template <class T>
void Sum<T>::cuda(CudaContext& context, In<T> a, In<T> b, In<T> c, In<T> d, Out<T> y) {
  const auto add = [&](auto... terms) { map_elements(context, y.size(), Add{}, y.data, terms.data...); };
  if (d) return add(a, b, c, d);
  if (c) return add(a, b, c);
  return b ? add(a, b) : add(a);
}

YOKE_INSTANTIATE(Sum);
template struct Sum<BFloat16>;

}  // namespace yoke::detail
