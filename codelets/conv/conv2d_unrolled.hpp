#pragma once

#include "yoke/codelets/conv/convolution.hpp"
#include "yoke/codelets/matmul/matrix.hpp"

// Any convolution as matrix products on its unrolled patches. This is how f64 runs: oneDNN has no f64 convolution, and
// cuDNN's coverage of channels-last f64 varies by version.
namespace yoke::detail {

/// patches[pixel, r, s, c] = x[the pixel's window at r, s, channel c of `group`], for `conv.samples` samples.
template <class T>
void unroll(CpuContext&, const Convolution& conv, int group, const T* x, T* patches);
template <class T>
void unroll(CudaContext&, const Convolution& conv, int group, const T* x, T* patches);

/// The reverse: each dx of `group` is the sum of the entries that were copies of it.
template <class T>
void fold(CpuContext&, const Convolution& conv, int group, const T* patches, T* dx);
template <class T>
void fold(CudaContext&, const Convolution& conv, int group, const T* patches, T* dx);

/// Calls `step(part, first sample, group, patches)` over parts of the batch whose patches fit the device's cache.
template <class T, class WorkerContext, class Step>
void for_each_unrolled_part(WorkerContext& context, const Convolution& conv, const Step& step) {
  constexpr Index part_bytes = std::is_same_v<WorkerContext, CpuContext> ? 1 << 20 : 1 << 26;
  const Index per_sample = conv.out_pixels() * conv.patch();
  const auto samples = static_cast<int>(std::clamp<Index>(part_bytes / sizeof(T) / per_sample, 1, conv.samples));
  T* patches = context.template workspace<T>(samples * per_sample);
  for (int first = 0; first < conv.samples; first += samples) {
    Convolution part = conv;
    part.samples = std::min(samples, conv.samples - first);
    for (int group = 0; group < conv.groups; ++group) {
      const Context::Scope scope(context);
      step(part, first, group, Matrix<T>{patches, part.samples * conv.out_pixels(), conv.patch(), conv.patch()});
    }
  }
}

/// One group's filters, as rows.
template <class T>
Matrix<T> filters_of(const Convolution& conv, int group, T* w) {
  const Index count = conv.filters / conv.groups;
  return {w + group * count * conv.patch(), count, conv.patch(), conv.patch()};
}

/// One group's outputs for a part of the batch, with a row per pixel.
template <class T>
Matrix<T> outputs_of(const Convolution& part, int first, int group, T* y) {
  const Index count = part.filters / part.groups;
  return {y + first * part.out_pixels() * part.filters + group * count, part.samples * part.out_pixels(), count,
          part.filters};
}

template <class T, class WorkerContext>
void unrolled_forward(WorkerContext& context, const Convolution& conv, const T* x, const T* w, const T* b, T* y) {
  for_each_unrolled_part<T>(context, conv, [&](const Convolution& part, int first, int group, Matrix<T> patches) {
    unroll(context, part, group, x + first * conv.in_image(), patches.data);
    multiply<T>(context, {patches, filters_of(conv, group, w).transposed(), outputs_of(part, first, group, y),
                          conv.precision, b ? b + group * (conv.filters / conv.groups) : nullptr});
  });
}

template <class T, class WorkerContext>
void unrolled_backward(WorkerContext& context, const Convolution& conv, const ConvolutionGradients<T>& g) {
  for_each_unrolled_part<T>(context, conv, [&](const Convolution& part, int first, int group, Matrix<T> patches) {
    const Matrix<const T> dy = outputs_of(part, first, group, g.dy);
    if (g.dw) {
      unroll(context, part, group, g.x + first * conv.in_image(), patches.data);
      multiply<T>(context,
                  {dy.transposed(), patches, filters_of(conv, group, g.dw), conv.precision, nullptr, first > 0});
    }
    if (g.dx) {
      multiply<T>(context, {dy, filters_of(conv, group, g.w), patches, conv.precision});
      fold(context, part, group, patches.data, g.dx + first * conv.in_image());
    }
  });
}

#define YOKE_INSTANTIATE_UNROLL(WorkerContext, T)                              \
  template void unroll(WorkerContext&, const Convolution&, int, const T*, T*); \
  template void fold(WorkerContext&, const Convolution&, int, const T*, T*)

}  // namespace yoke::detail
