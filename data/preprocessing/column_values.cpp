#include "yoke/data/preprocessing/column_values.hpp"

#include <cmath>
#include <unordered_set>

#include <fmt/core.h>

#include "yoke/data/formats/cells.hpp"
#include "yoke/data/formats/csv.hpp"
#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {
namespace {

/// A kind of value that is spelt by one of two conventions, which count from 0 in the order of their enum.
struct Notation {
  std::string_view noun, mixture, remedy;
  std::optional<double> (*read)(std::string_view cell, int convention);
};

constexpr Notation amounts{"a number", "decimal mark",
                           "a decimal mark or a thousands separator; pass --decimal point or --decimal comma",
                           [](std::string_view cell, int convention) {
                             const auto amount = read_amount(cell, static_cast<Decimal>(convention));
                             return amount ? std::optional(amount->value) : std::nullopt;
                           }};
constexpr Notation calendar{
    "a date", "order of day and month", "its day or its month first; pass --date-order dmy or --date-order mdy",
    [](std::string_view cell, int convention) { return read_date(cell, static_cast<DateOrder>(convention)); }};

std::string shown(const Column& column, Index row) {
  return in_quotes(column.form() == Column::text ? std::string(column.cell(row))
                                                 : fmt::format("{:.3f}", column.number(row)));
}

Evidence weigh(const Table& table, Index index, const Notation& notation) {
  const Column& column = table.columns[index];
  if (column.form() == Column::numbers) return column.marks;
  Evidence evidence;
  for (Index row = 0; row < column.size(); ++row) {
    if (column.is_gap(row)) continue;
    const std::optional<double> readings[] = {notation.read(column.cell(row), 0), notation.read(column.cell(row), 1)};
    if ((!readings[0] && !readings[1]) || std::isinf(readings[0].value_or(readings[1].value_or(0)))) {
      refuse(table.place(row, index),
             fmt::format("{} is not {}; correct it, empty the cell, or leave the column out with --ignore-columns",
                         shown(column, row), readings[0] || readings[1] ? "finite" : notation.noun));
    }
    std::optional<Index>& first = !readings[0]   ? evidence.against[0]
                                  : !readings[1] ? evidence.against[1]
                                                 : evidence.doubt;
    if (readings[0] == readings[1]) {
      evidence.has_whole_numbers = true;
    } else if (!first) {
      first = row;
    }
  }
  if (const auto [one, other] = evidence.against; one && other) {
    const auto [earlier, later] = std::minmax({*one, *other});
    refuse(table.place(later, index), fmt::format("{} and {} on line {} do not have one {}", shown(column, later),
                                                  shown(column, earlier), table.lines[earlier], notation.mixture));
  }
  return evidence;
}

std::optional<int> verdict_of(const Evidence& evidence) {
  return evidence.against[0] ? std::optional(1) : evidence.against[1] ? std::optional(0) : std::nullopt;
}

/// Where nothing else tells, the mark in 1.234 is a decimal point. Countries that separate cells by semicolons write
/// decimal commas, so there either mark is a decimal one, unless it stands beside whole numbers, as 4,282 beside 950.
std::optional<int> customary_mark(const Table& table, const Column& column, const Evidence& evidence) {
  const bool is_comma =
      column.form() == Column::text && column.cell(*evidence.doubt).find(',') != std::string_view::npos;
  if (table.separator == ';' ? evidence.has_whole_numbers : is_comma) return {};
  return static_cast<int>(is_comma ? Decimal::comma : Decimal::point);
}

void require_one_unit(const Table& table, Index index, Decimal decimal) {
  const Column& column = table.columns[index];
  std::optional<Index> with_unit, without;
  std::string_view unit;
  for (Index row = 0; row < column.size(); ++row) {
    const auto amount = read_amount(column.cell(row), decimal);
    if (!amount || amount->value == 0 || column.is_gap(row)) continue;
    if (!amount->unit.empty() && !with_unit) with_unit = row, unit = amount->unit;
    if (amount->unit.empty()) without = row;
    // A price may lack its sign, but 5 beside 5% could be either.
    const auto other = !amount->unit.empty() && amount->unit != unit ? row : unit == "%" ? without : std::nullopt;
    if (other) {
      refuse(table.place(*other, index), fmt::format("{} and {} on line {} do not have one unit", shown(column, *other),
                                                     shown(column, *with_unit), table.lines[*with_unit]));
    }
  }
}

/// Returns the convention that was `given`, or else the one that all the columns agree on.
template <class Convention>
std::optional<Convention> convert(Table& table, std::span<const Index> columns, const Notation& notation,
                                  std::optional<Convention> given, std::optional<Convention> of_training) {
  std::vector<Evidence> evidence;
  std::set<int> verdicts;
  for (const Index column : columns) {
    if (const auto verdict = verdict_of(evidence.emplace_back(weigh(table, column, notation))))
      verdicts.insert(*verdict);
  }
  if (!given && verdicts.size() == 1) given = static_cast<Convention>(*verdicts.begin());
  if (!given && verdicts.empty()) given = of_training;

  std::vector<int> chosen;
  std::vector<Index> to_read;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Column& column = table.columns[columns[i]];
    std::optional<int> convention = verdict_of(evidence[i]);
    if (!convention && !evidence[i].doubt) convention = 0;
    if (!convention && given) convention = static_cast<int>(*given);
    if (!convention && &notation == &amounts) convention = customary_mark(table, column, evidence[i]);
    if (!convention) {
      refuse(table.place(*evidence[i].doubt, columns[i]),
             fmt::format("{} may have {}", shown(column, *evidence[i].doubt), notation.remedy));
    }
    if (column.form() == Column::numbers && *convention == 0) continue;
    to_read.push_back(columns[i]);
    chosen.push_back(*convention);
  }
  read_as_text(table, to_read);
  for (std::size_t i = 0; i < to_read.size(); ++i) {
    if (&notation == &amounts) require_one_unit(table, to_read[i], static_cast<Decimal>(chosen[i]));
    Column& column = table.columns[to_read[i]];
    Column values(column.name);
    values.reserve(column.size());
    for (Index row = 0; row < column.size(); ++row)
      values.add_number(notation.read(column.cell(row), chosen[i]).value_or(NAN));
    column = std::move(values);
  }
  return given;
}

}  // namespace

ColumnType type_of(const Column& column) {
  if (column.form() == Column::numbers) return ColumnType::number;
  constexpr Index few = 20, tried_as_dates = 100;
  Index numbers = 0, words = 0, dates = 0;
  std::unordered_set<std::string_view> distinct, distinct_words;  // as far as they matter
  for (Index row = 0; row < column.size(); ++row) {
    const std::string_view cell = column.cell(row);
    if (is_gap(cell)) continue;
    if (std::ssize(distinct) <= few) distinct.insert(cell);
    if (is_amount(cell)) {
      ++numbers;
      continue;
    }
    if (std::ssize(distinct_words) <= few) distinct_words.insert(cell);
    if (++words <= tried_as_dates) dates += read_date(cell, DateOrder::dmy) || read_date(cell, DateOrder::mdy);
  }
  if (words > numbers && dates * 2 > std::min(words, tried_as_dates)) return ColumnType::date;
  const Index kinds = std::ssize(distinct);
  const bool is_alphabet = distinct_words.size() >= 3 && words * 3 >= numbers;  // such as 0 to 9 with A to F
  const bool are_levels = words >= 2 * std::ssize(distinct_words) && words + numbers >= 3 * kinds;  // 0, 1, 2 and 3+
  return words > 0 && (is_alphabet || (kinds <= few && (words > numbers || are_levels))) ? ColumnType::category
                                                                                         : ColumnType::number;
}

std::vector<std::string> cells_of(Table& table, Index column) {
  read_as_text(table, {&column, 1});
  std::vector<std::string> cells(table.rows());
  for (Index row = 0; row < table.rows(); ++row) cells[row] = table.columns[column].cell(row);
  return cells;
}

Conventions convert_to_numbers(Table& table, std::span<const Index> numbers, std::span<const Index> dates,
                               const DataSource& source, const Conventions& training) {
  // Another separator shows that another program wrote the file.
  const bool is_alike = table.lines.empty() || table.separator == training.separator;
  read_as_text(table, dates);
  return {table.separator, convert(table, numbers, amounts, source.decimal, is_alike ? training.decimal : std::nullopt),
          convert(table, dates, calendar, source.date_order, training.date_order)};
}

Labels labels_from(Table& table, std::span<const Index> columns, bool as_names, const DataSource& source,
                   const Conventions& training) {
  Labels labels{.source = table.name, .lines = table.lines};
  if (table.sklearn_classes && columns[0] == table.width() - 1) labels.names = *table.sklearn_classes;
  for (const Index column : columns) {
    if (table.has_header) labels.columns.push_back(table.columns[column].name);
  }
  if (columns.size() == 1 && (as_names || type_of(table.columns[columns[0]]) != ColumnType::number)) {
    labels.words = cells_of(table, columns[0]);
    return labels;
  }
  convert_to_numbers(table, columns, {}, source, training);
  labels.numbers = Array(DType::f64, {table.rows(), std::ssize(columns)});
  auto value = labels.numbers.as<double>().begin();
  for (Index row = 0; row < table.rows(); ++row) {
    for (const Index column : columns) *value++ = table.columns[column].number(row);
  }
  return labels;
}

}  // namespace yoke::detail::io
