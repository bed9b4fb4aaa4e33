#pragma once

#include <span>
#include <string>

#include "yoke/runtime/array.hpp"

namespace yoke::detail::io {

/// The size at which a preview shows images of shape [channels, height, width].
Shape preview_shape(const Shape& image);

/// A PNG file's bytes: a grid of `samples` with a caption under each. Values from 0 to `full_scale` run from black to
/// white; if that is zero, the samples' own range does.
std::string draw_preview(const Array& samples, double full_scale, std::span<const std::string> captions);

}  // namespace yoke::detail::io
