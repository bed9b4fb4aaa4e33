#include "yoke/data/preprocessing/shapes.hpp"

#include <cmath>

namespace yoke::detail::io {

Shape with_steps(Shape shape, const Shape& sample) {
  if (shape[0] == any_steps) shape[0] = std::max<Index>(sample.size() / shape.sample().size(), 1);
  return shape;
}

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

Array fit_shape(const Array& features, const Shape& input, std::optional<Layout> layout) {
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
  return {};
}

Shape positions_of(const Shape& output) {
  return output.rank() == 3 ? output.sample() : output.rank() == 2 ? Shape{output[0]} : Shape{};
}

Index output_stride(const Shape& output) { return output.rank() == 3 ? output.sample().size() : 1; }

Index best_output(std::span<const double> values, const ModelSpec& model, Index position) {
  const Index stride = output_stride(model.output);
  const double* scores = &values[stride > 1 ? position : position * model.outputs];
  Index best = 0;
  for (Index k = 1; k < model.outputs; ++k) best = scores[k * stride] > scores[best * stride] ? k : best;
  return best;
}

std::optional<Shape> square_image(Index size) {
  for (const Index channels : {1, 3}) {
    const Index side = std::llround(std::sqrt(size / channels));
    if (side > 1 && channels * side * side == size) return Shape{channels, side, side};
  }
  return {};
}

}  // namespace yoke::detail::io
