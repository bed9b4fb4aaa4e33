#pragma once

#include <span>

#include "yoke/data/source.hpp"
#include "yoke/runtime/array.hpp"

namespace yoke::detail::io {

/// A copy whose axis i is the axis `axes[i]` of `array`.
Array transposed(const Array& array, std::span<const int> axes);

/// `shape` without its axes of size 1.
Shape squeezed(const Shape& shape);

/// Whether one shape becomes the other by flattening, unflattening one axis, or adding and removing axes of size 1.
bool reshapes_to(const Shape& sample, const Shape& input);

/// Whether samples of this shape can hardly be anything but channels-last images.
bool looks_channels_last(const Shape& sample);

/// [N, height, width, channels] as [N, channels, height, width].
Array channels_first(const Array& images);

/// `features` with samples of the model's shape `input`, whose first extent may be `any_steps`.
/// `layout` settles where channels are. Refuses samples that would have to be scrambled to fit.
Array fit_shape(const std::string& name, const Array& features, const Shape& input, std::optional<Layout> layout);

/// [1, side, side] or [3, side, side] with `size` values, if there is such a shape.
std::optional<Shape> square_image(Index size);

}  // namespace yoke::detail::io
