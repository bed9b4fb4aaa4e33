#include "custom_codelet.hpp"

__global__ void axpy_kernel(float a, yoke::In<float> x, yoke::InOut<float> y) {
  const yoke::Index i = yoke::Index{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < y.size()) y[i] += a * x[i];
}

void Axpy::cuda(yoke::CudaContext& context, float a, yoke::In<float> x, yoke::InOut<float> y) {
  axpy_kernel<<<(y.size() + 255) / 256, 256, 0, context.stream()>>>(a, x, y);
}
