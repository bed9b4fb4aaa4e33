#pragma once

#include "yoke/codelets/support/window.hpp"
#include "yoke/graph/ops.hpp"

// The shape rules that convolutions and pools share.
namespace yoke::detail {

/// Throws InputError unless an option is at least `least`.
void require_at_least(std::string_view option, double value, double least);
/// The shape of `x`. Throws InputError unless that is [channels, height, width].
const Shape& image_shape(const Value& x);
/// The same for an image or a stack of them.
Shape shape_of_each_image(const Value& x);
/// The type of as many channels-last images of this shape as `x` has.
ValueType images_like(const Value& x, const Shape& image);

/// Throws InputError for a size that is out of range.
Window checked_window(Size2 kernel, Size2 stride, Size2 padding, Size2 dilation = 1);
/// The channels-last image that sliding a window over `x` gives. Throws InputError if the window does not fit.
ValueType slide_over(const Value& x, const Window& window, Index channels);

}  // namespace yoke::detail
