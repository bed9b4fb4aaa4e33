#include "yoke/codelets/matmul/dense.hpp"

#include "yoke/codelets/matmul/dense_products.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {
namespace {

/// Calls `visit` with the activation as a constant, so that loops over it are vectorised, unless there is none.
template <class Visit>
void visit_activation(FusedActivation activation, const Visit& visit) {
  using enum FusedActivation;
  if (activation == relu) visit.template operator()<relu>();
  if (activation == sigmoid) visit.template operator()<sigmoid>();
  if (activation == tanh) visit.template operator()<tanh>();
}

}  // namespace

template <class T>
void DenseForward<T>::cpu(CpuContext& context, In<T, 2> x, In<T, 2> w, In<T> b, Out<T, 2> y, FusedActivation activation,
                          Precision precision) {
  multiply<T>(context, {matrix(x), matrix(w).transposed(), matrix(y), precision, b.data});
  visit_activation(activation,
                   [&]<FusedActivation F> { for_each(context, y.size(), [=](Index i) { y[i] = value_of(F, y[i]); }); });
}

template <class T>
void DenseBackward<T>::cpu(CpuContext& context, In<T, 2> x, In<T, 2> w, In<T> y, In<T, 2> dy, Out<T, 2> dx,
                           Out<T, 2> dw, Out<T> db, FusedActivation activation, Precision precision) {
  In<T, 2> dz = dy;
  visit_activation(activation, [&]<FusedActivation F> {
    T* scaled = context.workspace<T>(dy.size());
    for_each(context, dy.size(), [=](Index i) { scaled[i] = gradient_of(F, y[i], dy[i]); });
    dz.data = scaled;
  });
  dense_gradients(context, x, w, dz, dx, dw, db, precision);
}

YOKE_INSTANTIATE(DenseForward);
YOKE_INSTANTIATE(DenseBackward);

}  // namespace yoke::detail
