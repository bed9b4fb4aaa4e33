#include "yoke/codelets/pool/max_pool2d.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

template <class T>
struct Choose {
  In<T, 4> x;
  Out<T, 4> y;
  Out<std::int32_t, 4> choice;
  Window window;
  bool relu;

  template <class Position>
  __device__ void operator()(Position position) const {
    const Pixel out = pixel_at(position, y.extents);
    T best = 0;
    int chosen = no_choice;
    for (int r = 0; r < window.y.size; ++r) {
      for (int s = 0; s < window.x.size; ++s) {
        const int row = window.y.input(out.row, r), column = window.x.input(out.column, s);
        if (!is_within(row, x.extent(1)) || !is_within(column, x.extent(2))) continue;
        const T value = x(out.sample, row, column, out.channel);
        if (beats(value, best) || (!relu && chosen == no_choice)) {
          best = value;
          chosen = r * window.x.size + s;
        }
      }
    }
    y[position] = best;
    choice[position] = chosen;
  }
};

/// One thread per input, which needs no atomics where windows overlap.
template <class T>
struct Collect {
  In<T, 4> dy;
  In<std::int32_t, 4> choice;
  Out<T, 4> dx;
  Window window;

  __device__ static int first_output(const Slide& slide, int input) {
    return input + slide.padding < slide.size ? 0 : (input + slide.padding - slide.size) / slide.stride + 1;
  }

  template <class Position>
  __device__ void operator()(Position position) const {
    const Pixel in = pixel_at(position, dx.extents);
    T sum = 0;
    for (int i = first_output(window.y, in.row); i < dy.extent(1) && window.y.input(i, 0) <= in.row; ++i) {
      for (int j = first_output(window.x, in.column); j < dy.extent(2) && window.x.input(j, 0) <= in.column; ++j) {
        const int tap = (in.row - window.y.input(i, 0)) * window.x.size + in.column - window.x.input(j, 0);
        if (choice(in.sample, i, j, in.channel) == tap) sum += dy(in.sample, i, j, in.channel);
      }
    }
    dx[position] = sum;
  }
};

}  // namespace

template <class T>
void MaxPool2dForward<T>::cuda(CudaContext& context, In<T, 4> x, Out<T, 4> y, Out<std::int32_t, 4> choice,
                               Window window, bool relu) {
  for_each_position(context, y.size(), Choose<T>{x, y, choice, window, relu});
}

template <class T>
void MaxPool2dBackward<T>::cuda(CudaContext& context, In<T, 4> dy, In<std::int32_t, 4> choice, Out<T, 4> dx,
                                Window window) {
  for_each_position(context, dx.size(), Collect<T>{dy, choice, dx, window});
}

YOKE_INSTANTIATE(MaxPool2dForward);
YOKE_INSTANTIATE(MaxPool2dBackward);

}  // namespace yoke::detail
