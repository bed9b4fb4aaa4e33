#pragma once

#include "yoke/codelets/conv/convolution.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// A convolution that `is_narrow`, and what follows it in the same pass.
struct NarrowConvolution {
  /// The choice of an output that ReLU made zero. The others are 2 * row + column within the pool.
  static constexpr std::uint8_t no_choice = 4;

  Convolution conv;
  int pool = 1;         ///< 2 for a ReLU and a 2x2 max pool
  bool planar = false;  ///< the output is [samples, filters, rows, columns]

  YOKE_HOST_DEVICE int rows() const { return conv.out_rows / pool; }
  YOKE_HOST_DEVICE int columns() const { return conv.out_columns / pool; }
  YOKE_HOST_DEVICE int pixels() const { return rows() * columns(); }
  YOKE_HOST_DEVICE int pixel_stride() const { return planar ? 1 : conv.filters; }
  YOKE_HOST_DEVICE Index position(Index sample, int pixel, int filter) const {
    return sample * pixels() * conv.filters + pixel * pixel_stride() + filter * (planar ? pixels() : 1);
  }
};

/// `b` and `db` may be null. `choice` is used only with a pool.
template <class T>
void narrow_forward(CpuContext&, const NarrowConvolution&, const T* x, const T* w, const T* b, T* y,
                    std::uint8_t* choice);
template <class T>
void narrow_forward(CudaContext&, const NarrowConvolution&, const T* x, const T* w, const T* b, T* y,
                    std::uint8_t* choice);
template <class T>
void narrow_backward(CpuContext&, const NarrowConvolution&, const T* x, const T* dy, const std::uint8_t* choice, T* dw,
                     T* db);
template <class T>
void narrow_backward(CudaContext&, const NarrowConvolution&, const T* x, const T* dy, const std::uint8_t* choice, T* dw,
                     T* db);

#define YOKE_INSTANTIATE_NARROW(WorkerContext, T)                                                                      \
  template void narrow_forward(WorkerContext&, const NarrowConvolution&, const T*, const T*, const T*, T*,             \
                               std::uint8_t*);                                                                         \
  template void narrow_backward(WorkerContext&, const NarrowConvolution&, const T*, const T*, const std::uint8_t*, T*, \
                                T*)

}  // namespace yoke::detail
