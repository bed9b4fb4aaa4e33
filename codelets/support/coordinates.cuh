#pragma once

#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {

template <class T, class Value>
struct FillAt {
  Out<T, 3> y;
  Value value;

  template <class Position>
  __device__ void operator()(Position at) const {
    const auto length = static_cast<Position>(y.extent(1)), inner = static_cast<Position>(y.extent(2));
    const Position row = at / inner;
    y[at] = value(row / length, row % length, at % inner);
  }
};

/// y[o,j,i] = value(o, j, i) on the GPU.
template <class T, class Value>
void fill_by_coordinates(CudaContext& context, Out<T, 3> y, const Value& value) {
  for_each_position(context, y.size(), FillAt<T, Value>{y, value});
}

}  // namespace yoke::detail
