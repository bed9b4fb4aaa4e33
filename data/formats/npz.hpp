#pragma once

#include "yoke/data/formats/elements.hpp"

namespace yoke::detail::io {

/// The names of the arrays in an npz file, without ".npy".
std::vector<std::string> npz_names(const std::filesystem::path& file);

StoredArray read_npz_array(const std::filesystem::path& file, const std::string& name);

}  // namespace yoke::detail::io
