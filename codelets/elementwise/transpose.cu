#include "yoke/codelets/elementwise/transpose.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

/// Writes are coalesced. One of the two axes is a channel count, so the strided reads of a block share cache lines.
template <class T>
struct TransposeElement {
  In<T, 3> x;
  Out<T, 3> y;

  template <class Position>
  __device__ void operator()(Position position) const {
    const auto rows = static_cast<Position>(x.extent(1)), columns = static_cast<Position>(x.extent(2));
    y[position] = x(position / rows / columns, position % rows, position / rows % columns);
  }
};

}  // namespace

template <class T>
void Transpose<T>::cuda(CudaContext& context, In<T, 3> x, Out<T, 3> y) {
  for_each_position(context, y.size(), TransposeElement<T>{x, y});
}

YOKE_INSTANTIATE(Transpose);

}  // namespace yoke::detail
