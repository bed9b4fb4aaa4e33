#pragma once

#include <span>

#include "yoke/data/preprocessing/model_spec.hpp"
#include "yoke/data/source.hpp"
#include "yoke/runtime/array.hpp"

namespace yoke::detail::io {

/// A copy whose axis i is the axis `axes[i]` of `array`.
Array transposed(const Array& array, std::span<const int> axes);

/// `shape` with its open number of steps, if it has one, taken from `sample`.
Shape with_steps(Shape shape, const Shape& sample);

/// `shape` without its axes of size 1.
Shape squeezed(const Shape& shape);

/// Whether one shape becomes the other by flattening, unflattening one axis, or adding and removing axes of size 1.
bool reshapes_to(const Shape& sample, const Shape& input);

/// Whether samples of this shape can hardly be anything but channels-last images.
bool looks_channels_last(const Shape& sample);

/// [height, width, channels] as [channels, height, width].
inline Shape as_planes(const Shape& sample) { return {sample[2], sample[0], sample[1]}; }

/// [N, height, width, channels] as [N, channels, height, width].
Array channels_first(const Array& images);

/// `features` with samples of the model's shape `input`, whose first extent may be `any_steps`.
/// `layout` settles where channels are. None if the samples would have to be scrambled to fit.
Array fit_shape(const Array& features, const Shape& input, std::optional<Layout> layout);

/// The pixels of an output [outputs, height, width] or the steps of one [steps, outputs]; empty for any other.
Shape positions_of(const Shape& output);
/// The distance between one position's values in such an output.
Index output_stride(const Shape& output);
/// The output with the highest of one sample's `values` at a position.
Index best_output(std::span<const double> values, const ModelSpec& model, Index position);

/// [1, side, side] or [3, side, side] with `size` values, if there is such a shape.
std::optional<Shape> square_image(Index size);

}  // namespace yoke::detail::io
