#pragma once

#include <filesystem>
#include <string_view>

namespace yoke::detail::io {

/// Writes beside `file`, syncs and renames, so that a failure or a crash leaves an earlier file whole. A link is
/// followed, and a device or a pipe is written to directly. Throws Error.
void write_file(const std::filesystem::path& file, std::initializer_list<std::string_view> parts);

/// Throws the Error that `write_file` would give for a place that cannot be written, before work is spent on the
/// content. Also removes the drafts that killed processes left there.
void prepare_to_write(const std::filesystem::path& file);

}  // namespace yoke::detail::io
