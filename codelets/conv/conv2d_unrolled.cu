#include "yoke/codelets/conv/conv2d_unrolled.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

template <class T>
struct Unroll {
  Convolution conv;
  int group;
  const T* x;
  T* patches;

  template <class Position>
  __device__ void operator()(Position position) const {
    const int depth = conv.channels / conv.groups;
    const Pixel out = pixel_at(position, {conv.samples, conv.out_rows, conv.out_columns, conv.patch()});
    const int tap = out.channel / depth, channel = group * depth + out.channel % depth;
    const int row = conv.window.y.input(out.row, tap / conv.window.x.size);
    const int column = conv.window.x.input(out.column, tap % conv.window.x.size);
    const bool inside = is_within(row, conv.rows) && is_within(column, conv.columns);
    patches[position] =
        inside ? x[((out.sample * conv.rows + row) * conv.columns + column) * conv.channels + channel] : 0;
  }
};

template <class T>
struct Fold {
  Convolution conv;
  int group;
  const T* patches;
  T* dx;

  template <class Position>
  __device__ void operator()(Position position) const {
    const int depth = conv.channels / conv.groups;
    const Pixel in = pixel_at(position, {conv.samples, conv.rows, conv.columns, depth});
    T sum = 0;
    for (int r = 0; r < conv.window.y.size; ++r) {
      const int i = conv.window.y.output(in.row, r, conv.out_rows);
      for (int s = 0; i >= 0 && s < conv.window.x.size; ++s) {
        const int j = conv.window.x.output(in.column, s, conv.out_columns);
        const Index pixel = (in.sample * conv.out_rows + i) * conv.out_columns + j;
        if (j >= 0) sum += patches[pixel * conv.patch() + (r * conv.window.x.size + s) * depth + in.channel];
      }
    }
    dx[((in.sample * conv.rows + in.row) * conv.columns + in.column) * conv.channels + group * depth + in.channel] =
        sum;
  }
};

}  // namespace

template <class T>
void unroll(CudaContext& context, const Convolution& conv, int group, const T* x, T* patches) {
  for_each_position(context, conv.samples * conv.out_pixels() * conv.patch(), Unroll<T>{conv, group, x, patches});
}

template <class T>
void fold(CudaContext& context, const Convolution& conv, int group, const T* patches, T* dx) {
  for_each_position(context, conv.samples * conv.in_image() / conv.groups, Fold<T>{conv, group, patches, dx});
}

YOKE_INSTANTIATE_UNROLL(CudaContext, float);
YOKE_INSTANTIATE_UNROLL(CudaContext, double);

}  // namespace yoke::detail
