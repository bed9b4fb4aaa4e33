#include "yoke/codelets/elementwise/dropout.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

template <class T>
struct Drop {
  In<T, 2> x;
  In<Index> step;
  Out<T, 2> y;
  DropoutMask mask;
  T scale;

  template <class Position>
  __device__ void operator()(Position position) const {
    const auto width = static_cast<Position>(x.extent(1));
    y[position] = x[position] * (mask.keeps(mask.of(step[0], position / width), position % width) ? scale : 0);
  }
};

}  // namespace

template <class T>
void ApplyDropout<T>::cuda(CudaContext& context, In<T, 2> x, In<Index> step, Out<T, 2> y, Untimed<DropoutMask> mask,
                           T scale) {
  for_each_position(context, x.size(), Drop<T>{x, step, y, mask.value, scale});
}

template <class T>
void DrawUniform<T>::cuda(CudaContext& context, In<Index> step, Out<T, 2> y, Untimed<DropoutMask> mask) {
  for_each(context, y.size(),
           [=] __device__(Index i) { y[i] = at(mask.value.of(step[0], i / y.extent(1)), i % y.extent(1)); });
}

YOKE_INSTANTIATE(ApplyDropout);
YOKE_INSTANTIATE(DrawUniform);

}  // namespace yoke::detail
