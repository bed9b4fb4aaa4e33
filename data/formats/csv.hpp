#pragma once

#include "yoke/data/formats/table.hpp"
#include "yoke/data/source.hpp"

namespace yoke::detail::io {

struct CsvOptions {
  std::optional<bool> header;
  std::optional<char> separator;
  bool keeps_empty_rows = false;  ///< whether a line such as ",," above other rows is a row of gaps
  IsCategory is_category;
};

/// Reads a delimited text file with at least one row.
Table read_csv(const std::filesystem::path& file, const CsvOptions& options, Notes& notes);

/// Gives these columns the form of text. Those that were read as numbers are read again, so that 007 is not 7.
void read_as_text(Table& table, std::span<const Index> columns);

}  // namespace yoke::detail::io
