#pragma once

#include <filesystem>
#include <string_view>

namespace yoke::detail::io {

enum class Format { idx, npy, npz, cifar, table, text, image };

/// Whether a file that starts with `head` is a JPEG, PNG, GIF, BMP, WebP or TIFF image.
bool is_picture(std::string_view head);

/// A file's format, from its content. Anything else is refused, by name where it is a well-known format.
/// Text is a table, unless the caller `takes_text` and the file is not called *.csv or *.tsv.
Format format_of(const std::filesystem::path& file, bool takes_text = false);

/// The file's name without a final .gz or .xz.
std::filesystem::path unpacked_name(const std::filesystem::path& file);

}  // namespace yoke::detail::io
