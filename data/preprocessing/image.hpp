#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "yoke/runtime/array.hpp"
#include "yoke/runtime/error.hpp"

/// A picture is an Array [height, width, channels] of u8 or u16, with grey, grey and alpha, RGB or RGBA channels.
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

/// A file that should be an image cannot be read as one.
class BrokenImage : public InputError {
 public:
  using InputError::InputError;
};

/// The bytes of an image file. Any other file is refused.
std::string picture_bytes(const std::string& file);
/// Decodes an image file, and turns it upright as its EXIF data says. Given the size that it will be resized to,
/// a JPEG file is decoded at a half, a quarter or an eighth of its own, as long as twice that size is left.
Array read_picture(const std::string& file, Index height = 0, Index width = 0);
/// Whether a file is decoded to 16 bits, from its header.
bool is_deep_picture(const std::string& file);
/// The bytes of a PNG file for an 8-bit RGB picture.
std::string encode_png(const Array& picture);

/// Converts and resizes `picture` into `planes`, which is u8 or u16 [1, 1 or 3, height, width].
void fit_picture(const Array& picture, const Resize& resize, const Array& planes);

}  // namespace yoke::detail::io
