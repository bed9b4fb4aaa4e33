#pragma once

#include "yoke/data/preprocessing/samples.hpp"

/// What a table's columns hold, and their conversion to numbers. A cell that does not fit is refused with its place.
namespace yoke::detail::io {

enum class ColumnType { number, date, category };

/// Words that are mere strays among numbers or dates do not make categories.
ColumnType type_of(const Column& column);

/// The cells of a column as they are spelt.
std::vector<std::string> cells_of(Table& table, Index column);

/// How a table spelt its numbers and dates, as far as it showed or the user said.
struct Conventions {
  char separator = 0;
  std::optional<Decimal> decimal;
  std::optional<DateOrder> date_order;
};

/// Gives the columns of `numbers` and of `dates` the form of numbers. Where a cell has two readings, the first of
/// these decides: the rest of its column, the `source`'s options, the other columns, and the `training` table.
Conventions convert_to_numbers(Table& table, std::span<const Index> numbers, std::span<const Index> dates,
                               const DataSource& source, const Conventions& training);

/// One column of names, or columns of numbers. `as_names` takes a column for names even if it holds only numbers.
Labels labels_from(Table& table, std::span<const Index> columns, bool as_names, const DataSource& source,
                   const Conventions& training);

}  // namespace yoke::detail::io
