#pragma once

#include <string>

#include "yoke/runtime/array.hpp"
#include "yoke/runtime/error.hpp"

/// A picture is an Array [height, width, channels] of u8 or u16, with grey, grey and alpha, RGB or RGBA channels.
namespace yoke::detail::io {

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

}  // namespace yoke::detail::io
