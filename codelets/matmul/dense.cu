#include "yoke/codelets/matmul/dense.hpp"
#include "yoke/codelets/matmul/dense_products.hpp"
#include "yoke/codelets/matmul/dense_thin.cuh"
#include "yoke/codelets/matmul/small_product.cuh"
#include "yoke/codelets/support/instantiate.hpp"

namespace yoke::detail {
namespace {

/// Adds the bias and applies the activation where the product was left.
template <class T>
struct Finish {
  In<T> b;
  Out<T, 2> y;
  FusedActivation activation;

  template <class Position>
  __device__ void operator()(Position i) const {
    y[i] = value_of(activation, y[i] + (b ? b[i % static_cast<Position>(b.size())] : 0));
  }
};

}  // namespace

template <class T>
void DenseForward<T>::cuda(CudaContext& context, In<T, 2> x, In<T, 2> w, In<T> b, Out<T, 2> y,
                           FusedActivation activation, Precision precision) {
  if (!is_small_product(y.extent(0), y.extent(1), x.extent(1))) {
    if constexpr (std::is_same_v<T, float>) {
      if (is_thin_dense(x.extent(0), x.extent(1), y.extent(1))) return thin_forward(context, x, w, b, y, activation);
    }
    multiply<T>(context, {matrix(x), matrix(w).transposed(), matrix(y), precision});
    if (b || activation != FusedActivation::none) for_each_position(context, y.size(), Finish<T>{b, y, activation});
    return;
  }
  const int samples = x.extent(0), inputs = x.extent(1), units = y.extent(1);
  compute_together(context, SmallProduct(
                                samples, units, inputs, Contiguous::depth,
                                [=] __device__(int n, int o, int i) -> T {
                                  return x[n * inputs + i] * w[o * inputs + i] + (b && i == 0 ? b[o] : 0);
                                },
                                [=] __device__(int n, int o, T sum) { y[n * units + o] = value_of(activation, sum); }));
}

template <class T>
void DenseBackward<T>::cuda(CudaContext& context, In<T, 2> x, In<T, 2> w, In<T> y, In<T, 2> dy, Out<T, 2> dx,
                            Out<T, 2> dw, Out<T> db, FusedActivation activation, Precision precision) {
  const auto dz = [=] __device__(Index i) -> T { return gradient_of(activation, y ? y[i] : T{}, dy[i]); };
  if (!is_small_product(dy.extent(1), x.extent(1), x.extent(0)) ||
      !is_small_product(x.extent(0), x.extent(1), dy.extent(1))) {
    In<T, 2> stored = dy;
    if (y) {
      T* scaled = context.workspace<T>(dy.size());
      for_each(context, dy.size(), [=] __device__(Index i) { scaled[i] = dz(i); });
      stored.data = scaled;
    }
    if constexpr (std::is_same_v<T, float>) {
      if (is_thin_dense(x.extent(0), x.extent(1), dy.extent(1)))
        return thin_backward(context, x, w, stored, dx, dw, db);
    }
    return dense_gradients(context, x, w, stored, dx, dw, db, precision);
  }
  const int samples = x.extent(0), inputs = x.extent(1), units = dy.extent(1);
  compute_together(context,
                   SmallProduct(
                       dx ? samples : 0, inputs, units, Contiguous::columns,
                       [=] __device__(int n, int i, int o) -> T { return dz(n * units + o) * w[o * inputs + i]; },
                       [=] __device__(int n, int i, T sum) { dx[n * inputs + i] = sum; }),
                   SmallProduct(
                       db ? units : 0, 1, samples, Contiguous::columns,
                       [=] __device__(int o, int, int n) -> T { return dz(n * units + o); },
                       [=] __device__(int o, int, T sum) { db[o] = sum; }),
                   SmallProduct(
                       dw ? units : 0, inputs, samples, Contiguous::columns,
                       [=] __device__(int o, int i, int n) -> T { return dz(n * units + o) * x[n * inputs + i]; },
                       [=] __device__(int o, int i, T sum) { dw[o * inputs + i] = sum; }));
}

YOKE_INSTANTIATE(DenseForward);
YOKE_INSTANTIATE(DenseBackward);

}  // namespace yoke::detail
