#include "yoke/data/formats/cells.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {
namespace {

struct Position {
  Index row;
  Index column;
};

/// The first in the file of the cells that `row_of` finds in each column.
template <class RowOf>
std::optional<Position> earliest(const Table& table, std::span<const Index> columns, RowOf row_of) {
  std::optional<Position> first;
  for (const Index column : columns) {
    const std::optional<Index> row = std::invoke(row_of, table.columns[column]);
    if (row && (!first || *row < first->row)) first = {*row, column};
  }
  return first;
}

void require_present(const Table& table, std::span<const Index> columns) {
  if (const auto at = earliest(table, columns, &Column::first_missing)) {
    refuse(table.place(at->row, at->column), "the cell is blank, NaN or infinite; fill it in or remove the row");
  }
}

/// Refuses numbers whose point or comma could be a decimal mark as well as a thousands separator.
void require_clear_marks(const Table& table, std::span<const Index> columns) {
  using enum ParsedCell::Mark;
  const auto first_with = [&](ParsedCell::Mark mark) {
    return earliest(table, columns, [&](const Column& column) { return column.first_with(mark); });
  };
  const auto any_point = first_with(point) ? first_with(point) : first_with(doubtful_point);
  const auto any_comma = first_with(comma) ? first_with(comma) : first_with(doubtful_comma);
  if (any_point && any_comma) {
    refuse(
        table.place(any_comma->row, any_comma->column),
        fmt::format(
            "the number has a comma, but one on line {} has a point; use one decimal mark and no thousands separators",
            table.lines.empty() ? 1 : table.lines[any_point->row]));
  }
  std::optional<Position> doubt;
  if (!table.expects_decimal_commas && !first_with(comma)) doubt = any_comma;
  if (table.expects_decimal_commas && !first_with(point)) {
    // 518 beside 2.518, in a file from a country that writes decimal commas.
    doubt = earliest(table, columns, [](const Column& column) {
      return column.first_with(none) ? column.first_with(doubtful_point) : std::nullopt;
    });
  }
  if (doubt) {
    refuse(table.place(doubt->row, doubt->column),
           "the number's mark may be a decimal mark or a thousands separator; remove it, or add a fourth decimal");
  }
}

template <class T>
Array gather(const Table& table, std::span<const FeatureColumn> features, Index width) {
  require_memory(table.name, static_cast<double>(table.rows()) * width * sizeof(T));
  Array array(dtype_of<T>, {table.rows(), width});
  // A block of rows at a time, so that the writes of one column are still in cache for the next.
  constexpr Index block = 64;
  for (Index first = 0; first < table.rows(); first += block) {
    const Index last = std::min(first + block, table.rows());
    T* out = array.as<T>().data();
    for (const auto& [index, categories] : features) {
      const Column& column = table.columns[index];
      if (categories.empty()) {
        for (Index row = first; row < last; ++row) out[row * width] = static_cast<T>(column.number(row));
        ++out;
        continue;
      }
      for (Index row = first; row < last; ++row) {
        const std::string text = column.text(row);
        const auto category = std::ranges::lower_bound(categories, text);
        if (category == categories.end() || *category != text) {
          refuse(table.place(row, index), fmt::format("{} is not among the categories seen in training: {}",
                                                      in_quotes(text), listed(categories)));
        }
        out[row * width + (category - categories.begin())] = 1;
      }
      out += categories.size();
    }
  }
  return array;
}

}  // namespace

void require_numbers(const Table& table, std::span<const Index> columns) {
  require_present(table, columns);
  if (const auto at = earliest(table, columns, &Column::first_word)) {
    refuse(table.place(at->row, at->column), in_quotes(table.columns[at->column].text(at->row)) + " is not a number");
  }
  require_clear_marks(table, columns);
}

Array features_from(const Table& table, std::span<const FeatureColumn> features) {
  std::vector<Index> numeric, text;
  Index width = 0;
  for (const auto& [column, categories] : features) {
    (categories.empty() ? numeric : text).push_back(column);
    width += std::max<Index>(categories.size(), 1);
  }
  require_numbers(table, numeric);
  require_present(table, text);
  const bool bytes = std::ranges::all_of(numeric, [&](Index column) { return table.columns[column].holds_bytes(); });
  return bytes ? gather<std::uint8_t>(table, features, width) : gather<double>(table, features, width);
}

Labels labels_from(const Table& table, std::span<const Index> columns, bool as_text) {
  Labels labels{.source = table.name, .lines = table.lines};
  if (table.sklearn_classes && columns[0] == table.width() - 1) labels.names = *table.sklearn_classes;
  std::vector<FeatureColumn> numeric;
  for (const Index column : columns) {
    if (table.has_header) labels.columns.push_back(table.columns[column].name);
    numeric.push_back({column});
  }
  const Column& first = table.columns[columns[0]];
  if (columns.size() == 1 && (as_text || first.is_text())) {
    require_present(table, columns);
    for (Index row = 0; row < table.rows(); ++row) labels.words.push_back(first.text(row));
  } else {
    labels.numbers = features_from(table, numeric).converted(DType::f64);
  }
  return labels;
}

}  // namespace yoke::detail::io
