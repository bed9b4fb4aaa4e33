#pragma once

#include "yoke/codelets/conv/conv2d_narrow.hpp"
#include "yoke/codelets/support/arithmetic.hpp"

// The bias, ReLU and 2x2 max pool after a convolution that cannot do them itself.
namespace yoke::detail {

template <class T>
struct Pooled {
  T value;
  int choice;
};

template <class T>
YOKE_HOST_DEVICE Pooled<T> relu_pool(T x0, T x1, T x2, T x3) {
  T best = 0;
  int choice = NarrowConvolution::no_choice;
  const auto offer = [&](int number, T candidate) {
    const bool wins = beats(candidate, best);
    choice = wins ? number : choice, best = wins ? candidate : best;
  };
  offer(0, x0), offer(1, x1), offer(2, x2), offer(3, x3);
  return {best, choice};
}

/// `full` is the convolution's output, without the bias. `b` may be null.
template <class T>
void relu_pool_forward(CpuContext&, const NarrowConvolution&, const T* full, const T* b, T* y, std::uint8_t* choice);
template <class T>
void relu_pool_forward(CudaContext&, const NarrowConvolution&, const T* full, const T* b, T* y, std::uint8_t* choice);

/// `full` is the gradient of the convolution's output.
template <class T>
void relu_pool_backward(CpuContext&, const NarrowConvolution&, const T* dy, const std::uint8_t* choice, T* full);
template <class T>
void relu_pool_backward(CudaContext&, const NarrowConvolution&, const T* dy, const std::uint8_t* choice, T* full);

#define YOKE_INSTANTIATE_RELU_POOL(WorkerContext, T)                                                                \
  template void relu_pool_forward(WorkerContext&, const NarrowConvolution&, const T*, const T*, T*, std::uint8_t*); \
  template void relu_pool_backward(WorkerContext&, const NarrowConvolution&, const T*, const std::uint8_t*, T*)

}  // namespace yoke::detail
