#pragma once

#include "yoke/runtime/view.hpp"

namespace yoke::detail {

/// How a kernel slides along one axis of an image.
struct Slide {
  int size, stride = 1, padding = 0, dilation = 1;

  /// The distance from the first input that the kernel covers to the last, both included.
  YOKE_HOST_DEVICE Index reach() const { return Index{size - 1} * dilation + 1; }
  YOKE_HOST_DEVICE Index outputs(Index inputs) const { return (inputs + 2 * Index{padding} - reach()) / stride + 1; }
  /// The input under tap `tap` of the kernel at `output`. Outside the image it is padding.
  YOKE_HOST_DEVICE int input(int output, int tap) const { return output * stride - padding + tap * dilation; }
  /// The output whose tap `tap` lies on `input`, or -1 if there is none below `outputs`.
  YOKE_HOST_DEVICE int output(int input, int tap, int outputs) const {
    const int distance = input + padding - tap * dilation;
    return distance >= 0 && distance % stride == 0 && distance / stride < outputs ? distance / stride : -1;
  }
  bool operator==(const Slide&) const = default;
};

struct Window {
  Slide y, x;

  YOKE_HOST_DEVICE int taps() const { return y.size * x.size; }
  bool operator==(const Window&) const = default;
};

YOKE_HOST_DEVICE inline bool is_within(int position, Index extent) { return position >= 0 && position < extent; }

/// A position in a channels-last image tensor.
struct Pixel {
  Index sample;
  int row, column, channel;
};

/// Splits a flat position in a [samples, rows, columns, channels] tensor, dividing in the position's own type.
template <class Position>
YOKE_HOST_DEVICE Pixel pixel_at(Position position, const Index (&extents)[4]) {
  const auto take = [&](int axis) {
    const Position rest = position / static_cast<Position>(extents[axis]);
    const auto index = static_cast<int>(position - rest * static_cast<Position>(extents[axis]));
    position = rest;
    return index;
  };
  const int channel = take(3), column = take(2), row = take(1);
  return {static_cast<Index>(position), row, column, channel};
}

}  // namespace yoke::detail
