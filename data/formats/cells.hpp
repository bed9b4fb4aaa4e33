#pragma once

#include <span>

#include "yoke/data/preprocessing/samples.hpp"

/// From a table's cells to arrays. A cell that does not fit is refused with its line and column.
namespace yoke::detail::io {

struct FeatureColumn {
  Index column;
  std::span<const std::string> categories;  ///< sorted; empty for a column of numbers
};

/// [rows, features], as u8 if every value is a byte and as f64 otherwise.
Array features_from(const Table& table, std::span<const FeatureColumn> features);

/// One column of text, or columns of numbers. `as_text` reads a column as text even where numbers outnumber its words.
Labels labels_from(const Table& table, std::span<const Index> columns, bool as_text);

/// Refuses the first cell that is not a number, and numbers whose decimal mark is in doubt.
void require_numbers(const Table& table, std::span<const Index> columns);

}  // namespace yoke::detail::io
