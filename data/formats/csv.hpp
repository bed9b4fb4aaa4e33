#pragma once

#include "yoke/data/source.hpp"
#include "yoke/data/table.hpp"

namespace yoke::detail::io {

/// Reads a delimited text file with at least one row. `header` overrides the guess whether it has one.
Table read_csv(const std::filesystem::path& file, std::optional<bool> header, Notes& notes);

}  // namespace yoke::detail::io
