#include "yoke/codelets/pool/avg_pool2d.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

/// Both passes give each pixel of `to` the sum of a rectangle of `from`, divided by the window's size.
template <class T, bool IsForward>
struct Average {
  In<T, 4> from;
  Out<T, 4> to;
  Window window;

  __device__ static Stretch stretch_of(const Slide& slide, int position, Index extent) {
    return IsForward ? inputs_under(slide, position, extent) : outputs_over(slide, position, extent);
  }

  template <class Position>
  __device__ void operator()(Position position) const {
    const Pixel pixel = pixel_at(position, to.extents);
    const Stretch rows = stretch_of(window.y, pixel.row, from.extent(1));
    const Stretch columns = stretch_of(window.x, pixel.column, from.extent(2));
    T sum = 0;
    for (int row = rows.first; row < rows.last; ++row) {
      for (int column = columns.first; column < columns.last; ++column) {
        sum += from(pixel.sample, row, column, pixel.channel);
      }
    }
    to[position] = sum / window.taps();
  }
};

}  // namespace

template <class T>
void AvgPool2dForward<T>::cuda(CudaContext& context, In<T, 4> x, Out<T, 4> y, Window window) {
  for_each_position(context, y.size(), Average<T, true>{x, y, window});
}

template <class T>
void AvgPool2dBackward<T>::cuda(CudaContext& context, In<T, 4> dy, Out<T, 4> dx, Window window) {
  for_each_position(context, dx.size(), Average<T, false>{dy, dx, window});
}

YOKE_INSTANTIATE(AvgPool2dForward);
YOKE_INSTANTIATE(AvgPool2dBackward);

}  // namespace yoke::detail
