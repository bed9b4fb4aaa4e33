#pragma once

#include <filesystem>
#include <optional>

#include "yoke/data/preprocessing/samples.hpp"

// Files whose tokens stay on the disk until they are needed, so that they may be larger than memory.
namespace yoke::detail::io {

/// A text file's bytes, one for each sample. One that is packed or in UTF-16 is converted in memory.
Samples read_text_tokens(const std::filesystem::path& file);

/// An npy file's rows. None unless it holds integers in one or two axes, neither packed nor in Fortran's order.
std::optional<Samples> map_npy_tokens(const std::filesystem::path& file);

}  // namespace yoke::detail::io
