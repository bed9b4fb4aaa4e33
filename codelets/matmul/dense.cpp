#include "yoke/codelets/matmul/dense.hpp"

#include "yoke/codelets/matmul/dense_products.hpp"
#include "yoke/codelets/support/instantiate.hpp"

namespace yoke::detail {
namespace {

/// Calls `visit` with the activation's function, if there is one.
template <class Visit>
void visit_function(FusedActivation activation, const Visit& visit) {
  if (activation == FusedActivation::relu) visit(ReluFunction{});
  if (activation == FusedActivation::sigmoid) visit(SigmoidFunction{});
  if (activation == FusedActivation::tanh) visit(TanhFunction{});
}

}  // namespace

template <class T>
void DenseForward<T>::cpu(CpuContext& context, In<T, 2> x, In<T, 2> w, In<T> b, Out<T, 2> y, FusedActivation activation,
                          Precision precision) {
  multiply<T>(context, {matrix(x), matrix(w).transposed(), matrix(y), precision, b.data});
  visit_function(activation, [&]<class F>(F) {
    ActivationForward<T, F>::cpu(context, {y.data, {y.size()}}, {y.data, {y.size()}}, 0);
  });
}

template <class T>
void DenseBackward<T>::cpu(CpuContext& context, In<T, 2> x, In<T, 2> w, In<T> y, In<T, 2> dy, Out<T, 2> dx,
                           Out<T, 2> dw, Out<T> db, FusedActivation activation, Precision precision) {
  In<T, 2> dz = dy;
  visit_function(activation, [&]<class F>(F) {
    T* scaled = context.workspace<T>(dy.size());
    ActivationBackward<T, F>::cpu(context, y, {dy.data, {dy.size()}}, {scaled, {dy.size()}}, 0);
    dz.data = scaled;
  });
  dense_gradients(context, x, w, dz, dx, dw, db, precision);
}

YOKE_INSTANTIATE(DenseForward);
YOKE_INSTANTIATE(DenseBackward);

}  // namespace yoke::detail
