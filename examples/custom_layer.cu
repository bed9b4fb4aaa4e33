#include "custom_layer.hpp"

using namespace yoke;

template <class T>
__global__ void forward_kernel(In<T, 2> x, In<T> a, Out<T, 2> y) {
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < x.size()) y[i] = x[i] > 0 ? x[i] : a[i % a.size()] * x[i];
}

/// A thread per feature sums in a fixed order, which atomics would not.
template <class T>
__global__ void backward_kernel(In<T, 2> x, In<T> a, In<T, 2> dy, Out<T, 2> dx, Out<T> da) {
  const Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i >= a.size()) return;
  T sum = 0;
  for (Index n = 0; n < x.extent(0); ++n) {
    if (dx) dx(n, i) = x(n, i) > 0 ? dy(n, i) : a[i] * dy(n, i);
    sum += x(n, i) > 0 ? 0 : x(n, i) * dy(n, i);
  }
  da[i] = sum;
}

template <class T>
void PreluForward<T>::cuda(CudaContext& context, In<T, 2> x, In<T> a, Out<T, 2> y) {
  forward_kernel<T><<<(x.size() + 255) / 256, 256, 0, context.stream()>>>(x, a, y);
}

template <class T>
void PreluBackward<T>::cuda(CudaContext& context, In<T, 2> x, In<T> a, In<T, 2> dy, Out<T, 2> dx, Out<T> da) {
  backward_kernel<T><<<(a.size() + 255) / 256, 256, 0, context.stream()>>>(x, a, dy, dx, da);
}

template struct PreluForward<float>;
template struct PreluForward<double>;
template struct PreluBackward<float>;
template struct PreluBackward<double>;
