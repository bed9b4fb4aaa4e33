#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace yoke::detail {

/// The whole of a user's file, which may be a pipe. Throws InputError if a claimed output would replace it, or, calling
/// it `what`, if it cannot be read or is too large.
std::string read_small_file(std::string_view what, const std::filesystem::path& file, std::size_t most_mebibytes);

}  // namespace yoke::detail
