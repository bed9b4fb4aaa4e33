#pragma once

#include <optional>

#include "yoke/runtime/array.hpp"

namespace yoke::detail::io {

/// 16-bit values are this many times their 8-bit equivalents.
inline constexpr double deep_per_byte = 257;

/// How a picture gets a model's size.
struct Resize {
  enum class Fit { stretch, crop };
  enum class Filter { bilinear, bicubic };

  Fit fit = Fit::stretch;
  Filter filter = Filter::bilinear;
  /// If set, pictures are resized to the model's size over this, and their centre is cut out. That goes pixel by pixel
  /// as in timm, since a pretrained model notices the difference.
  std::optional<double> crop_fraction;
};

/// Converts and resizes what `read_picture` gives into `planes`, which is u8 or u16 [1, 1 or 3, height, width].
void fit_picture(const Array& picture, const Resize& resize, const Array& planes);

}  // namespace yoke::detail::io
