#pragma once

#include <filesystem>
#include <string_view>

namespace yoke::detail::io {

enum class Format { idx, npy, npz, cifar, table, jpeg, png };

/// A file's format, from its content. Anything else is refused, by name where it is a well-known format.
Format format_of(const std::filesystem::path& file);

}  // namespace yoke::detail::io
