#pragma once

#include <span>

#include "yoke/data/formats/csv_records.hpp"
#include "yoke/data/formats/table.hpp"
#include "yoke/data/source.hpp"

namespace yoke::detail::io {

/// What stands above a table's data.
struct Heading {
  Index records = 0;                  ///< how many records that is
  Index width = 0;                    ///< of the table
  std::vector<std::string> names;     ///< of the columns; empty without a header
  std::optional<Index> sklearn_rows;  ///< N of a first row "N,F,names..."
  std::vector<std::string> sklearn_classes;
};

/// Whether a column called `name` is a label by convention.
bool is_label_name(std::string_view name);

/// Tells titles, a header and data apart from a file's first records, none of which is blank.
Heading find_heading(const std::string& file, std::span<const Record> head, std::optional<bool> header,
                     const IsCategory& is_category, Notes& notes);

}  // namespace yoke::detail::io
