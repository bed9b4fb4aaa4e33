#include "yoke/codelets/batch/gather.hpp"

#include <algorithm>

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {
namespace {

/// `Channels` is the channel count where the compiler needs it to vectorise, and otherwise 0.
template <int Channels, class Stored, class T>
void convert(const Stored* from, Index pixels, int channels, T scale, T shift, T* to) {
  if constexpr (Channels > 0) channels = Channels;
#pragma omp simd
  for (Index pixel = 0; pixel < pixels; ++pixel) {
    for (int c = 0; c < channels; ++c)
      to[pixel * channels + c] = static_cast<T>(from[c * pixels + pixel]) * scale + shift;
  }
}

}  // namespace

template <class T>
void GatherFeatures<T>::cpu(CpuContext& context, Untimed<In<void>> features, In<T> scale, In<T> shift, In<Index> step,
                            Out<T, 2> x, int channels, Untimed<BatchOrder> order) {
  const Index width = x.extent(1), pixels = width / channels;
  const bool is_uniform = scale.size() == 1;
  const T factor = is_uniform ? scale[0] : 1, offset = is_uniform ? shift[0] : 0;
  visit_dtype(features.value.dtype, [&]<class Stored>(Stored) {
    for_each_row(context, x.extent(0), width, [=](Index n) {
      const Stored* from = static_cast<const Stored*>(features.value.data) + order.value.sample(step[0], n) * width;
      T* to = &x(n, 0);
      if (channels == 1) {
        convert<1>(from, pixels, channels, factor, offset, to);
      } else if (channels == 3) {
        convert<3>(from, pixels, channels, factor, offset, to);
      } else {
        convert<0>(from, pixels, channels, factor, offset, to);
      }
      if (is_uniform) return;
#pragma omp simd
      for (Index i = 0; i < width; ++i) to[i] = to[i] * scale[i] + shift[i];
    });
  });
}

template <class T>
void GatherRows<T>::cpu(CpuContext&, Untimed<In<T>> table, In<Index> step, Out<T, 2> y, Untimed<BatchOrder> order) {
  for (Index n = 0; n < y.extent(0); ++n) {
    std::copy_n(&table.value[order.value.sample(step[0], n) * y.extent(1)], y.extent(1), &y(n, 0));
  }
}

template <class T>
void KeepBatch<T>::cpu(CpuContext&, In<T> y, In<Index> step, Untimed<InOut<T, 2>> table) {
  std::copy_n(y.data, y.size(), &table.value(step[0] % table.value.extent(0), 0));
}

YOKE_INSTANTIATE(GatherFeatures);
YOKE_INSTANTIATE(GatherRows);
template struct GatherRows<std::int32_t>;
YOKE_INSTANTIATE(KeepBatch);

}  // namespace yoke::detail
