#include "yoke/data/formats/csv_heading.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/core.h>

#include "yoke/data/formats/cells.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail::io {
namespace {

using Records = std::span<const Record>;

bool is_number(const std::string& cell) { return is_amount(cell); }
bool is_word(const std::string& cell) { return !is_gap(cell) && !is_amount(cell); }

std::optional<Index> whole_number(const std::string& cell) { return parse_number<std::int32_t>(cell); }

template <class Predicate>
Index count_in_column(Records records, Index column, Predicate predicate) {
  return std::ranges::count_if(records, [&](const Record& record) {
    return column < std::ssize(record.cells) && predicate(record.cells[column]);
  });
}

bool is_numeric_column(Records records, Index column) {
  return count_in_column(records, column, is_number) > count_in_column(records, column, is_word);
}

/// The width of the records that hold the most cells between them.
Index usual_width(Records records) {
  std::map<Index, Index> cells_by_width;
  Index usual = 0;
  for (const Record& record : records) {
    const Index cells = cells_by_width[record.width()] += record.width();
    if (cells >= cells_by_width[usual]) usual = record.width();
  }
  return usual;
}

bool is_sklearn_row(const Record& first, Records rest) {
  if (first.width() < 3 || rest.empty() || !whole_number(first.cells[0])) return false;
  const Index width = usual_width(rest);
  return whole_number(first.cells[1]) == width - 1 && is_numeric_column(rest, width - 1) &&
         std::all_of(first.cells.begin() + 2, first.cells.begin() + first.width(), is_word) &&
         is_numeric_column(rest, std::min<Index>(2, width - 1));
}

bool may_be_title(const Record& record, Index width) {
  const std::string& first = *std::ranges::find_if(record.cells, [](const auto& cell) { return !cell.empty(); });
  return record.width() < width && is_word(first);
}

/// With no header below it, a line with several cells is more likely a row or a header than a title.
bool resembles_row(const Record& title, Index width) {
  const Index filled = std::ranges::count_if(title.cells, [](const auto& cell) { return !cell.empty(); });
  return !title.cells[0].starts_with('#') && (filled * 2 > width || std::ranges::any_of(title.cells, is_number));
}

/// Whether `numbers` rise in equal steps, as years and the names that pandas makes up do.
bool is_sequence(const std::vector<double>& numbers) {
  if (numbers.size() < 2 || numbers[1] <= numbers[0]) return false;
  const auto breaks_step = [&](double a, double b) { return b - a != numbers[1] - numbers[0]; };
  return std::ranges::adjacent_find(numbers, breaks_step) == numbers.end();
}

bool is_header(const std::string& file, const Record& first, Records rest, const IsCategory& is_category) {
  bool recurs = is_category && std::ranges::any_of(first.cells, is_category);
  if (rest.empty()) return !recurs && std::ranges::none_of(first.cells, is_number);
  std::vector<Index> words_over_numbers;
  std::vector<double> numbers;
  bool over_fractions = false;
  for (Index column = 0; column < first.width(); ++column) {
    const std::string& cell = first.cells[column];
    if (is_number(cell)) {
      numbers.push_back(read_plain_number(cell).value_or(NAN));
      over_fractions |= count_in_column(rest, column, [](const auto& c) { return is_number(c) && !whole_number(c); }) ==
                        std::ssize(rest);
    } else if (is_word(cell) && is_numeric_column(rest, column)) {
      words_over_numbers.push_back(column);
    } else if (is_word(cell)) {
      recurs |= count_in_column(rest, column, [&](const std::string& below) { return below == cell; }) > 0;
    }
  }
  if (numbers.empty())
    return !recurs || words_over_numbers.size() > 1 || std::ranges::any_of(first.cells, is_label_name);
  if (std::ranges::any_of(first.cells, is_label_name) && !recurs && is_sequence(numbers)) return true;
  if (words_over_numbers.empty()) {
    const bool counts_from_zero = is_sequence(numbers) && numbers[0] == 0 && numbers[1] == 1;
    return counts_from_zero && !recurs && (numbers.size() >= 5 || over_fractions || first.cells[0].empty());
  }
  if (recurs) return false;
  const auto names_label = [&](Index column) { return is_label_name(first.cells[column]); };
  if (std::ranges::any_of(words_over_numbers, names_label) || (numbers.size() >= 3 && is_sequence(numbers)) ||
      words_over_numbers.size() > numbers.size()) {
    return true;
  }
  refuse(fmt::format("{}, line {}, column {}", file, first.line, words_over_numbers[0]),
         fmt::format("{} stands among numbers; correct it, or pass --header yes if this line names the columns",
                     in_quotes(first.cells[words_over_numbers[0]])));
}

}  // namespace

bool is_label_name(std::string_view name) {
  const std::string lower = folded(name);
  return lower == "label" || lower == "class" || lower == "target" || lower == "y";
}

Heading find_heading(const std::string& file, Records head, std::optional<bool> header, const IsCategory& is_category,
                     Notes& notes) {
  if (head.empty()) refuse(file, "the table is empty");
  if (header != false && is_sklearn_row(head[0], head.subspan(1))) {
    const std::vector<std::string>& cells = head[0].cells;
    Heading heading{.records = 1, .width = *whole_number(cells[1]) + 1, .sklearn_rows = whole_number(cells[0])};
    heading.sklearn_classes.assign(cells.begin() + 2, cells.begin() + head[0].width());
    return heading;
  }

  Heading heading{.width = usual_width(head)};
  while (may_be_title(head[heading.records], heading.width)) ++heading.records;
  const auto has_header = [&] {
    return header ? *header : is_header(file, head[heading.records], head.subspan(heading.records + 1), is_category);
  };
  const Records above = head.first(heading.records);
  const auto row =
      std::ranges::find_if(above, [&](const Record& title) { return resembles_row(title, heading.width); });
  if (row != above.end() && !has_header()) {
    if (std::ssize(row->cells) < heading.width) {
      refuse(
          fmt::format("{}, line {}, column {}", file, row->line, row->width()),
          fmt::format("a cell is missing: the line has {} and the table has {} columns", row->width(), heading.width));
    }
    heading.records = row - above.begin();  // its last cells are merely empty
  }
  for (const Record& title : head.first(heading.records))
    notes.remarks.push_back(fmt::format("{}: line {} is skipped as a title", file, title.line));
  if (const Record& first = head[heading.records]; has_header()) {
    ++heading.records;
    heading.width = std::max(heading.width, first.width());
    for (const std::string& cell : first.cells) heading.names.push_back(composed(cell));
    heading.names.resize(heading.width);
    // numpy.savetxt writes its header as a comment.
    if (heading.names[0].starts_with("# ")) heading.names[0].erase(0, 2);
    if (std::ranges::any_of(first.cells, is_number)) {
      notes.remarks.push_back(
          fmt::format("{}: line {} is taken as the header, though it holds numbers", file, first.line));
    }
  }
  return heading;
}

}  // namespace yoke::detail::io
