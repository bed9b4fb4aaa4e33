#include "yoke/codelets/norm/layer_norm.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

template <class T>
struct Gradients {
  T dw, db;
  __device__ void operator+=(const Gradients& other) { dw += other.dw, db += other.db; }
};

}  // namespace

template <class T>
void LayerNormForward<T>::cuda(CudaContext& context, In<T, 2> x, In<T> w, In<T> b, Out<T, 2> y, Out<T, 2> moments,
                               T eps) {
  for_each_row(context, x.extent(0), [=] __device__(Index n) { row<Warp>(n, x, w, b, y, moments, eps); });
}

template <class T>
void LayerNormBackward<T>::cuda(CudaContext& context, In<T, 2> x, In<T> w, In<T, 2> moments, In<T, 2> dy, Out<T, 2> dx,
                                Out<T> dw, Out<T> db) {
  if (dx) {
    for_each_row(context, x.extent(0),
                 [=] __device__(Index n) { row<Warp>(Normal(n, x, moments), w, &dy(n, 0), &dx(n, 0)); });
  }
  sum_rows<Gradients<T>>(
      context, x.extent(0), x.extent(1),
      [=] __device__(Index n, Index i) { return Gradients<T>{dy(n, i) * Normal(n, x, moments)[i], dy(n, i)}; },
      [=] __device__(Index i, const Gradients<T>& sum) { dw[i] = sum.dw, db[i] = sum.db; });
}

YOKE_INSTANTIATE(LayerNormForward);
YOKE_INSTANTIATE(LayerNormBackward);

}  // namespace yoke::detail
