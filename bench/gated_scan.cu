#include "gated_scan.hpp"
#include "yoke/codelets/recurrent/gated_scan.hpp"
#include "yoke/codelets/support/launch.cuh"

using namespace yoke;
using detail::sigmoid;

namespace {

/// A block per unit and a thread per series. It saves the three gates and the cell for a backward pass.
__global__ void usual_kernel(const double* __restrict__ x, double* __restrict__ y, double* __restrict__ saved,
                             int samples, int steps) {
  const Index plane = Index{gridDim.x} * samples * steps;
  for (int sample = threadIdx.x; sample < samples; sample += blockDim.x) {
    const Index first = (Index{blockIdx.x} * samples + sample) * steps;
    double f = 0, o = 0, c = 0;
    for (Index i = first; i < first + steps; ++i) {
      f += x[plane + i];
      o += x[2 * plane + i];
      const double input = tanh(x[i]), forget = sigmoid(f), output = sigmoid(o);
      c = input + forget * c;
      saved[i] = input, saved[plane + i] = forget, saved[2 * plane + i] = output, saved[3 * plane + i] = c;
      y[i] = tanh(c) * output;
    }
  }
}

/// In Yoke's layout, where neighbouring threads read neighbouring values, and with Yoke's arithmetic. It saves nothing.
__global__ void thread_per_series_kernel(const double* __restrict__ x, double* __restrict__ y, int samples, int steps,
                                         int units) {
  const int series = blockIdx.x * blockDim.x + threadIdx.x;
  if (series >= samples * units) return;
  const Index first_row = Index{series / units} * steps;
  x += first_row * 3 * units + series % units;
  y += first_row * units + series % units;
  double f = 0, o = 0, c = 0;
#pragma unroll 4
  for (int t = 0; t < steps; ++t, x += 3 * units, y += units) {
    f += x[units];
    o += x[2 * units];
    c = detail::squash(x[0]) + sigmoid(f) * c;
    *y = detail::squash(c) * sigmoid(o);
  }
}

/// Microseconds per call of `launch`, over `count` calls.
template <class Launch>
double time_launches(cudaStream_t stream, int count, const Launch& launch) {
  cudaEvent_t start, stop;
  check(cudaEventCreate(&start), "making an event");
  check(cudaEventCreate(&stop), "making an event");
  cudaEventRecord(start, stream);
  for (int i = 0; i < count; ++i) launch();
  cudaEventRecord(stop, stream);
  check(cudaGetLastError(), "a launch");
  check(cudaEventSynchronize(stop), "a timed kernel");
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start, stop), "reading a time");
  cudaEventDestroy(start);
  cudaEventDestroy(stop);
  return 1e3 * milliseconds / count;
}

}  // namespace

void TimeKernel::cuda(CudaContext& context, Kernel kernel, In<double, 3> x, Out<double, 3> y, Out<double> time) {
  const cudaStream_t stream = context.stream();
  // A body that waits for events cannot be replayed. Given an empty capture, the worker goes on calling it directly.
  cudaStreamCaptureStatus capture;
  check(cudaStreamIsCapturing(stream, &capture), "asking about a capture");
  if (capture != cudaStreamCaptureStatusNone) return;

  double* saved = kernel == Kernel::usual ? context.workspace<double>(4 * y.size()) : nullptr;
  const auto launch = [&] {
    const Context::Scope scope(context);
    if (kernel == Kernel::yoke) {
      detail::GatedScanForward<double>::cuda(context, x, {}, {y.data, {y.size()}}, true);
    } else if (kernel == Kernel::usual) {
      usual_kernel<<<y.extent(0), std::min<Index>(y.extent(1), 512), 0, stream>>>(x.data, y.data, saved, y.extent(1),
                                                                                  y.extent(2));
    } else {
      thread_per_series_kernel<<<detail::divide_up(y.extent(0) * y.extent(2), 32), 32, 0, stream>>>(
          x.data, y.data, y.extent(0), y.extent(1), y.extent(2));
    }
  };
  constexpr double span = 20e3;
  const int count = std::clamp(span / time_launches(stream, 1, launch), 2.0, 500.0);
  const double microseconds = time_launches(stream, count, launch);
  detail::for_each(context, 1, [=] __device__(Index) { time[0] = microseconds; });
}
