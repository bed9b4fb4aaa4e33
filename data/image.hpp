#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "yoke/runtime/array.hpp"

/// A picture is an Array [height, width, channels] of u8 or u16, with grey, grey and alpha, RGB or RGBA channels.
namespace yoke::detail::io {

/// 16-bit values are this many times their 8-bit equivalents.
inline constexpr double deep_per_byte = 257;

enum class Resize { stretch, crop };

/// Decodes a JPEG or PNG file, and turns it upright as its EXIF data says.
Array read_picture(const std::filesystem::path& file);
/// Whether a file is a 16-bit PNG, from its header.
bool is_deep_picture(const std::filesystem::path& file);
/// The bytes of a PNG file for an 8-bit RGB picture.
std::string encode_png(const Array& picture);

/// Converts and resizes `picture` into `planes`, which is u8 or u16 [1, 1 or 3, height, width].
void fit_picture(const Array& picture, Resize resize, const Array& planes);

/// [files, channels, height, width], as u16 if any file has 16 bits and as u8 otherwise.
Array read_images(std::span<const std::filesystem::path> files, const Shape& shape, Resize resize);

/// Calls `visit` with each file's position and picture, from several threads. Rethrows the first file's error.
void for_each_picture(std::span<const std::filesystem::path> files,
                      const std::function<void(Index, const Array&)>& visit);

}  // namespace yoke::detail::io
