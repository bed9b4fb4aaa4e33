#include "yoke/data/preprocessing/shapes.hpp"

#include <cmath>

#include <fmt/core.h>

#include "yoke/data/streaming/stream.hpp"

namespace yoke::detail::io {
namespace {

/// `input` with its open number of steps taken from `sample`.
Shape with_steps(Shape input, const Shape& sample) {
  if (input[0] != any_steps) return input;
  input[0] = std::max<Index>(sample.size() / input.sample().size(), 1);
  return input;
}

}  // namespace

Array transposed(const Array& array, std::span<const int> axes) {
  const Shape& from = array.shape();
  const int last = from.rank() - 1;
  Shape shape = from, strides = from, position = from;
  for (int axis = 0; axis <= last; ++axis) {
    shape[axis] = from[axes[axis]];
    strides[axis] = Shape(std::span(from.begin() + axes[axis] + 1, from.end())).size();
    position[axis] = 0;
  }
  Array result(array.dtype(), shape);
  visit_dtype(array.dtype(), [&]<class T>(T) {
    const std::span<T> in = array.as<T>();
    Index offset = 0;
    for (T& value : result.as<T>()) {
      value = in[offset];
      for (int axis = last; axis >= 0; --axis) {
        offset += strides[axis];
        if (++position[axis] < shape[axis]) break;
        offset -= strides[axis] * shape[axis];
        position[axis] = 0;
      }
    }
  });
  return result;
}

Shape squeezed(const Shape& shape) {
  std::vector<Index> extents(shape.begin(), shape.end());
  std::erase(extents, 1);
  return Shape(extents);
}

bool reshapes_to(const Shape& sample, const Shape& input) {
  const Shape from = squeezed(sample), to = squeezed(input);
  return from == to || (from.size() == to.size() && (from.rank() == 1 || to.rank() == 1));
}

bool looks_channels_last(const Shape& sample) { return sample.rank() == 3 && sample[2] <= 4 && sample[0] > 4; }

Array channels_first(const Array& images) { return transposed(images, std::array{0, 3, 1, 2}); }

Array fit_shape(const std::string& name, const Array& features, const Shape& input, std::optional<Layout> layout) {
  const Index count = features.shape()[0];
  const Shape sample = features.shape().sample();
  const Shape wanted = with_steps(input, sample);
  const auto fitted = [&](const Array& array) { return array.reshaped(wanted.batched(count)); };

  if (layout == Layout::hwc && sample.rank() != 3 && wanted.rank() == 3) {
    const Shape stored{wanted[1], wanted[2], wanted[0]};
    if (reshapes_to(sample, stored)) return channels_first(features.reshaped(stored.batched(count)));
  } else if ((layout != Layout::hwc || sample.rank() != 3) && reshapes_to(sample, wanted)) {
    // Flattening sequences into any number of steps would mistake their features for steps.
    if (input[0] != any_steps || squeezed(sample).rank() <= 1 || squeezed(sample) == squeezed(wanted))
      return fitted(features);
  } else if (sample.rank() == 3) {
    const Shape planes{sample[2], sample[0], sample[1]};
    if (layout == Layout::hwc ? reshapes_to(planes, wanted) : !layout && planes == wanted) {
      return fitted(channels_first(features));
    }
  }
  refuse(name, fmt::format("samples of shape {}{} do not fit the model's input {}", to_string(sample),
                           !layout                 ? ""
                           : layout == Layout::hwc ? ", channels last,"
                                                   : ", channels first,",
                           to_string(input)));
}

std::optional<Shape> square_image(Index size) {
  for (const Index channels : {1, 3}) {
    const Index side = std::llround(std::sqrt(size / channels));
    if (side > 1 && channels * side * side == size) return Shape{channels, side, side};
  }
  return {};
}

}  // namespace yoke::detail::io
