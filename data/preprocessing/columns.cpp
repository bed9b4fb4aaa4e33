#include "yoke/data/preprocessing/columns.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <unordered_set>

#include <fmt/core.h>

#include "yoke/data/formats/cells.hpp"
#include "yoke/data/formats/csv_heading.hpp"
#include "yoke/data/formats/limits.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/names.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail::io {
namespace {

using Indices = std::vector<Index>;

constexpr std::string_view free_text = "free text";

template <class Predicate>
Indices those(Indices columns, Predicate predicate) {
  std::erase_if(columns, std::not_fn(predicate));
  return columns;
}

/// The values of a column, without its gaps.
struct Census {
  Index present = 0, distinct = 0;
  bool are_codes = true;                      ///< whole numbers or words, as opposed to measurements
  double least = INFINITY, most = -INFINITY;  ///< of the numbers

  explicit Census(const Column& column) {
    std::unordered_set<double> numbers;
    std::unordered_set<std::string_view> cells;
    const ColumnType type = type_of(column);
    for (Index row = 0; row < column.size() && are_codes; ++row) {
      if (column.is_gap(row)) continue;
      ++present;
      if (column.form() == Column::text) cells.insert(column.cell(row));
      if (type == ColumnType::category) continue;
      const double value =
          column.form() == Column::text ? read_plain_number(column.cell(row)).value_or(NAN) : column.number(row);
      are_codes = value == std::floor(value);
      if (column.form() == Column::numbers) numbers.insert(value);
      least = std::min(least, value), most = std::max(most, value);
    }
    distinct = std::ssize(numbers) + std::ssize(cells);
  }

  bool could_be_classes() const { return are_codes && distinct >= 2 && distinct < present; }
};

Indices guess_label(const Table& table, const Indices& columns, const LabelSearch& search) {
  Indices ends{columns.front()};
  if (columns.size() > 1) ends.push_back(columns.back());
  Indices likely = those(ends, [&](Index column) { return Census(table.columns[column]).could_be_classes(); });
  // A table of pixels, or one without a header, has its label at one end. Others may have it anywhere.
  constexpr Index fewest_pixels = 64, most_classes = 10;
  if (table.has_header && table.width() < fewest_pixels) {
    likely = those(columns, [&](Index column) {
      const Census census(table.columns[column]);
      const bool are_close = !(census.most - census.least > 3.0 * static_cast<double>(census.distinct));
      return std::ranges::count(likely, column) > 0 ||
             (census.could_be_classes() && are_close &&
              census.distinct <= (search.classes > 0 ? search.classes : most_classes));
    });
  }
  if (search.may_guess && likely.size() == 1 && std::ranges::count(ends, likely[0]) > 0) return likely;
  refuse(table.name, fmt::format("cannot tell which column is the label; the candidates are {}. Pass --label-column "
                                 "with a name or an index, or 'none'",
                                 table.titles(search.may_guess && !likely.empty() ? likely : ends)));
}

Indices find_label(const Table& table, const Indices& columns, const LabelSearch& search) {
  if (table.sklearn_classes) return {table.width() - 1};
  if (Indices named = named_as_label(table, columns); !named.empty()) return named;
  if (std::ssize(columns) == search.unlabelled_width || columns.empty()) return {};
  return guess_label(table, columns, search);
}

/// Text that differs in most rows, so that no category would be seen twice. A few rows show it only by their sentences.
bool is_free_text(const Column& column) {
  if (type_of(column) != ColumnType::category) return false;
  const Census census(column);
  Index spaces = 0;
  for (Index row = 0; row < column.size(); ++row) spaces += std::ranges::count(column.cell(row), ' ');
  return census.distinct * 2 > census.present &&
         (census.distinct > 10 || (census.distinct == census.present && spaces >= 3 * census.present));
}

/// Why a column is of no use as a feature; empty if it is of use.
std::string_view why_useless(const Table& table, Index column) {
  if (is_empty(table, column)) return "empty";
  if (column == table.key || is_id(table, column)) return "an id or a row index";
  return is_free_text(table.columns[column]) ? free_text : "";
}

std::vector<std::string> categories_of(const Table& table, Index index, Notes& notes) {
  const Column& column = table.columns[index];
  std::unordered_set<std::string_view> cells;
  for (Index row = 0; row < column.size(); ++row) cells.insert(column.is_gap(row) ? "" : column.cell(row));
  if (std::ssize(cells) > limits::categories) {
    refuse(table.name, fmt::format("{} has more than the limit of {} categories; leave it out with --ignore-columns",
                                   table.title(index), limits::categories));
  }
  std::vector<std::string> categories = distinct_names(std::vector<std::string>(cells.begin(), cells.end()));
  notes.remarks.push_back(fmt::format("{} is text and becomes {}{}", table.title(index),
                                      count_of(std::ssize(categories), "one-hot feature"),
                                      cells.contains("") ? ", one of them for its gaps" : ""));
  if (const auto alike = look_alikes(categories); !alike.empty())
    notes.warnings.push_back(fmt::format("{}: {} count as different categories", table.title(index), listed(alike)));
  return categories;
}

}  // namespace

ColumnPlan plan_columns(const Table& table, const DataSource& source, const LabelSearch& search, Notes& notes) {
  Indices labels = source.labels.empty() ? chosen_labels(table, source) : Indices{};
  const Indices ignored = find_columns(table, source.ignore_columns, "--ignore-columns");
  const Indices kept = find_columns(table, source.keep_columns, "--keep-columns");
  ColumnPlan plan;
  for (const Column& column : table.columns) plan.push_back({column.name});
  std::map<Index, std::string_view> named;
  for (const auto& [columns, what] : {std::pair(labels, "label"), {ignored, "ignored"}, {kept, "kept"}}) {
    for (const Index column : columns) {
      if (!named.emplace(column, what).second && named[column] != what)
        refuse(table.name, fmt::format("{} is both {} and {}", table.title(column), named[column], what));
    }
  }
  Indices rest = those(indices(table.width()), [&](Index column) { return !named.contains(column); });

  std::map<Index, std::string_view> dropped;
  for (const Index column : rest) {
    const std::string lower = folded(plan[column].name);
    const bool is_second_label = search.is_settled && (lower == "label" || lower == "target");
    const std::string_view why = is_second_label ? "a second label" : why_useless(table, column);
    if (!why.empty()) dropped[column] = why;
  }
  if (!search.is_settled && source.label_columns.empty()) {
    // Many classes with a few rows each look like free text.
    std::erase_if(rest, [&](Index column) {
      return dropped.contains(column) && dropped[column] != free_text && !is_label_name(plan[column].name);
    });
    labels = find_label(table, rest, search);
    for (const Index column : labels) dropped.erase(column);
  }
  if (!labels.empty()) notes.remarks.push_back("the label is " + table.titles(labels));

  for (const Index column : ignored) plan[column].role = ColumnUse::ignored;
  for (const auto& [column, why] : dropped) {
    plan[column].role = ColumnUse::ignored;
    notes.remarks.push_back(fmt::format("{} is {}, and is dropped{}", table.title(column), why,
                                        why == "empty" ? "" : "; --keep-columns keeps it"));
  }
  for (Index output = 0; const Index column : labels)
    plan[column] = {.name = plan[column].name, .role = ColumnUse::label, .output = output++};
  for (Index column = 0; column < table.width(); ++column) {
    ColumnUse& use = plan[column];
    if (use.role != ColumnUse::feature) continue;
    use.type = type_of(table.columns[column]);
    if (use.type == ColumnType::category) use.categories = categories_of(table, column, notes);
    if (use.type == ColumnType::date)
      notes.remarks.push_back(table.title(column) + " holds dates, which become seconds since 1970");
  }
  return plan;
}

std::string describe_widths(const ColumnPlan& plan) {
  constexpr std::size_t most_listed = 20;
  std::vector<std::string> widths, dropped;
  Index unlisted = 0;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    const std::string name = plan[i].name.empty() ? fmt::format("column {}", i) : plan[i].name;
    if (plan[i].role == ColumnUse::ignored) dropped.push_back(name);
    if (plan[i].role != ColumnUse::feature) continue;
    if (plan.size() > most_listed && plan[i].type != ColumnType::category) {
      ++unlisted;
    } else {
      widths.push_back(fmt::format("{} gives {}", in_quotes(name), plan[i].width()));
    }
  }
  if (unlisted > 0) widths.push_back(fmt::format("{} of numbers give 1 each", count_of(unlisted, "column")));
  return (widths.empty() ? "no column is left" : join(widths, ", ")) +
         (dropped.empty() ? "" : "; dropped: " + listed(dropped));
}

Indices find_columns(const Table& table, std::span<const std::string> words, std::string_view option) {
  Indices found;
  for (const std::string& word : words) {
    const Index index = parse_number<Index>(word).value_or(table.width());
    const std::string name = composed(trimmed(word));
    Indices matches{index < 0 ? index + table.width() : index};
    if (index < -table.width() || index >= table.width())
      matches = those(indices(table.width()),
                      [&](Index column) { return table.has_header && table.columns[column].name == name; });
    if (matches.size() != 1) {
      std::vector<std::string> names(table.width());
      std::ranges::transform(table.columns, names.begin(), &Column::name);
      refuse(table.name, fmt::format("{} {} matches {} of its {} columns{}", option, in_quotes(word), matches.size(),
                                     table.width(), table.has_header ? ": " + listed(names) : ", which have no names"));
    }
    found.push_back(matches[0]);
  }
  return found;
}

Indices chosen_labels(const Table& table, const DataSource& source) {
  if (source.label_columns == std::vector<std::string>{"none"}) return {};
  Indices labels = find_columns(table, source.label_columns, "--label-column");
  if (std::set(labels.begin(), labels.end()).size() < labels.size())
    refuse(table.name, "--label-column names a column twice");
  return labels;
}

Indices named_as_label(const Table& table, Indices columns) {
  const auto called = [&](std::string_view name) {
    return those(columns, [&](Index column) { return folded(table.columns[column].name) == name; });
  };
  const Indices y = called("y"), z = called("z");
  Indices named = those(std::move(columns), [&](Index column) {
    return is_label_name(table.columns[column].name) && std::ranges::count(y, column) == 0;
  });
  if (named.size() > 1) refuse(table.name, "choose the label with --label-column among " + table.titles(named));
  return named.empty() && y.size() == 1 && z.empty() ? y : named;  // beside z, y is a coordinate
}

bool is_named_as_id(std::string_view name) {
  constexpr std::string_view of_ids[] = {"id", "index", "idx", "uuid", "guid", "key", "identifier", "rownames"};
  const std::vector<std::string> words = words_in(name);
  return std::ranges::find_first_of(words, of_ids) != words.end();
}

bool is_id(const Table& table, Index column) {
  const std::string& name = table.columns[column].name;
  const bool is_pandas_index = (table.has_header && column == 0 && name.empty()) || name.starts_with("Unnamed: 0");
  if (is_pandas_index || folded(name) == "id") return true;
  // "acid" and "room number" may be measurements, unless they count the rows.
  constexpr std::string_view of_counters[] = {"no", "nr", "num", "number", "row", "serial"};
  const std::vector<std::string> words = words_in(name);
  const bool may_count =
      name == "#" || std::ranges::find_first_of(words, of_counters) != words.end() || folded(name).ends_with("id");
  if (!is_named_as_id(name) && !may_count) return false;
  const Census census(table.columns[column]);
  return census.are_codes && table.rows() > 1 && census.distinct == table.rows() &&
         (is_named_as_id(name) || census.most - census.least + 1 == static_cast<double>(table.rows()));
}

bool is_empty(const Table& table, Index column) {
  for (Index row = 0; row < table.rows(); ++row) {
    if (!table.columns[column].is_gap(row)) return false;
  }
  return table.rows() > 1;
}

}  // namespace yoke::detail::io
