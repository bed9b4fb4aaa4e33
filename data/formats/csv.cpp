#include "yoke/data/formats/csv.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "yoke/data/formats/csv_heading.hpp"
#include "yoke/data/formats/limits.hpp"
#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {
namespace {

/// Enough records to tell a header from data.
std::vector<Record> read_head(RecordReader& reader) {
  std::vector<Record> head;
  for (Index cells = 0; head.size() < 100 && cells < 3 * limits::columns;) {
    const auto line = reader.next_line();
    if (!line) break;
    Record record = reader.record_from(*line);
    if (record.width() == 0) continue;
    cells += std::ssize(record.cells);
    head.push_back(std::move(record));
  }
  return head;
}

[[noreturn]] void refuse_width(const Table& table, Index line, Index cells) {
  refuse(fmt::format("{}, line {}", table.name, line),
         fmt::format("the table has {} columns, but this line has {}", table.width(), cells));
}

void add_record(Table& table, const Record& record) {
  if (std::ssize(record.cells) < table.width()) refuse_width(table, record.line, std::ssize(record.cells));
  if (record.width() > table.width()) refuse_width(table, record.line, record.width());
  for (Index column = 0; column < table.width(); ++column) table.columns[column].add(record.cells[column]);
  table.lines.push_back(record.line);
}

/// Whether PlainLines can read `line`: it has no quotes, is not blank and has one separator between cells.
bool is_plain(std::string_view line, char separator) {
  const auto is_content = [&](char c) { return c > ' ' && c != separator; };
  return separator != ' ' && line.find('"') == std::string_view::npos && std::ranges::any_of(line, is_content);
}

/// Adds lines as `add_record` would, without copying cells. This is where a large file spends its time.
/// Lines are read a batch at a time and column by column, because writing one cell to each of hundreds of columns in
/// turn misses the cache every time.
class PlainLines {
 public:
  explicit PlainLines(Table& table) : table_(table), separator_(table.separator) {}

  void add(std::string_view line, Index line_number) {
    // Every cell then ends with the separator, so no loop needs to watch for the line's end.
    cursors_.push_back({text_.size(), text_.size() + line.size() + 1, line_number});
    text_.append(line) += separator_;
    if (cursors_.size() == 32 || text_.size() > limits::line_bytes) flush();
  }

  void flush() {
    if (cursors_.empty()) return;
    for (Column& column : table_.columns) {
      for (Cursor& cursor : cursors_) {
        if (cursor.at == cursor.end) refuse_width(table_, cursor.line, &column - table_.columns.data());
        cursor.at += add_cell(column, &text_[cursor.at]) + 1;
      }
    }
    for (const auto& [at, end, line] : cursors_) {
      const std::string_view rest(&text_[at], end - at);
      if (is_plain(rest, separator_)) refuse_width(table_, line, table_.width() + std::ranges::count(rest, separator_));
      table_.lines.push_back(line);
    }
    cursors_.clear();
    text_.clear();
  }

 private:
  struct Cursor {
    std::size_t at, end;
    Index line;
  };

  /// Returns the length of the cell. Short decimals, the bulk of large files, are converted here: up to 15 digits and
  /// a power of ten are both exact doubles, so their quotient is correctly rounded.
  std::size_t add_cell(Column& column, const char* start) const {
    static constexpr double powers[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    const char* const first_digit = start + (*start == '-');
    const char* at = first_digit;
    std::uint64_t digits = 0;
    const auto read_digits = [&] {
      const char* const from = at;
      for (; *at >= '0' && *at <= '9'; ++at) digits = digits * 10 + (*at - '0');
      return at - from;
    };
    const Index whole = read_digits();
    const bool has_point = *at == '.';
    at += has_point;
    const Index decimals = has_point ? read_digits() : 0;
    if (*at != separator_ || whole == 0 || whole + decimals > 15 || column.form() != Column::numbers) {
      at = &text_[text_.find(separator_, at - text_.data())];
      column.add({start, at});
    } else if (const auto value = static_cast<double>(static_cast<Index>(digits)); has_point) {
      column.add_fraction((first_digit == start ? value : -value) / powers[decimals],
                          decimals == 3 && whole <= 3 && *first_digit != '0');
    } else {
      column.marks.has_whole_numbers = true;
      column.add_number(first_digit == start ? value : -value);
    }
    return at - start;
  }

  Table& table_;
  char separator_;
  std::string text_;
  std::vector<Cursor> cursors_;
};

/// Fills the columns of `table`, which are empty, from its file.
void read_rows(Table& table) {
  RecordReader reader(open_text(table.name), table.separator);
  PlainLines plain(table);
  std::vector<Record> empty_rows;  // that count only if another row follows
  const auto add_empty_rows = [&] {
    for (const Record& row : std::exchange(empty_rows, {})) add_record(table, row);
  };
  while (const auto line = reader.next_line()) {
    if (reader.line_number() <= table.heading_lines) continue;
    if (reader.line_number() == table.total_line) break;
    if (is_plain(*line, table.separator)) {
      if (!empty_rows.empty()) add_empty_rows();
      plain.add(*line, reader.line_number());
      continue;
    }
    plain.flush();
    const bool is_blank_line = line->find_first_not_of(' ') == std::string_view::npos;
    if (const Record record = reader.record_from(*line); record.width() > 0) {
      add_empty_rows();
      add_record(table, record);
    } else if (table.keeps_empty_rows && !is_blank_line && std::ssize(record.cells) >= table.width()) {
      empty_rows.push_back(record);
    }
  }
  plain.flush();
}

/// Starting as text spares a column a second reading.
Column::Form form_for(std::span<const Record> rows, Index column) {
  Column trial;
  for (const Record& row : rows) trial.add(column < std::ssize(row.cells) ? row.cells[column] : "");
  return trial.form() == Column::numbers ? Column::numbers : Column::text;
}

/// Whether the last row is a spreadsheet's sum of the others: its first cell says so, and no cell above that does.
bool ends_with_total(const Table& table) {
  const Index last = table.rows() - 1;
  const auto column = std::ranges::find_if(table.columns, [&](const Column& c) { return !c.is_gap(last); });
  if (last < 2 || column == table.columns.end() || column->form() != Column::text) return false;
  constexpr std::string_view names[] = {"total", "totals", "total:", "grand total", "sum"};
  if (std::ranges::count(names, folded(column->cell(last))) == 0) return false;
  for (Index row = 0; row < last; ++row) {
    if (column->cell(row) == column->cell(last)) return false;
  }
  return true;
}

/// Reads the rows into columns of these forms, and then as text those that held more than numbers.
void read_columns(Table& table, std::span<const Column> empty, Index rows_expected) {
  table.lines.clear();
  table.columns.assign(empty.begin(), empty.end());
  for (Column& column : table.columns) column.reserve(rows_expected);
  read_rows(table);
  if (table.lines.empty())
    refuse(table.name, "the table is empty: it has a header but no rows; pass --header no if that line is data");
  std::vector<Index> skipped;
  for (Index column = 0; column < table.width(); ++column) {
    if (table.columns[column].form() == Column::skipped) skipped.push_back(column);
  }
  read_as_text(table, skipped);
}

}  // namespace

Table read_csv(const std::filesystem::path& file, const CsvOptions& options, Notes& notes) {
  Table table{.name = file.string(), .keeps_empty_rows = options.keeps_empty_rows};
  const Index file_bytes = Stream::measure(file);
  require_memory(table.name, file_bytes);
  RecordReader reader(open_text(file), options.separator);
  const std::vector<Record> head = read_head(reader);
  const Heading heading = find_heading(table.name, head, options.header, options.is_category, notes);

  table.has_header = !heading.names.empty();
  table.separator = reader.separator();
  table.heading_lines = heading.records > 0 ? head[heading.records - 1].last_line : 0;
  // Empty rows below a title only set it apart.
  if (heading.records > 0 && !table.has_header && !heading.sklearn_rows)
    table.heading_lines = head[heading.records].line - 1;
  const double rows_expected = 1.1 * head.size() * file_bytes / std::max<Index>(reader.bytes_consumed(), 1);
  std::vector<Column> columns;
  columns.reserve(heading.width);
  for (Index column = 0; column < heading.width; ++column)
    columns.emplace_back(table.has_header ? heading.names[column] : "",
                         form_for(std::span(head).subspan(heading.records), column));
  read_columns(table, columns, std::min<Index>(rows_expected, file_bytes / heading.width));
  if (table.has_header && ends_with_total(table)) {
    table.total_line = table.lines.back();
    notes.remarks.push_back(fmt::format("{}: line {} is skipped as a total", table.name, table.total_line));
    read_columns(table, columns, table.rows());
  }

  if (heading.sklearn_rows) {
    if (table.rows() != *heading.sklearn_rows) {
      refuse(table.name, fmt::format("line {} announces {} rows, as scikit-learn's files do, but {} follow",
                                     head[0].line, *heading.sklearn_rows, table.rows()));
    }
    table.sklearn_classes = heading.sklearn_classes;
  }
  return table;
}

void read_as_text(Table& table, std::span<const Index> columns) {
  std::vector<Index> wanted(columns.begin(), columns.end());
  std::erase_if(wanted, [&](Index column) { return table.columns[column].form() == Column::text; });
  if (wanted.empty()) return;
  Table again{.name = table.name,
              .columns = std::vector(table.width(), Column("", Column::skipped)),
              .separator = table.separator,
              .heading_lines = table.heading_lines,
              .total_line = table.total_line,
              .keeps_empty_rows = table.keeps_empty_rows};
  for (const Index column : wanted) again.columns[column] = Column(table.columns[column].name, Column::text);
  if (table.lines.empty()) {
    for (const Index column : wanted) again.columns[column].add(fmt::format("{}", table.columns[column].number(0)));
  } else {
    read_rows(again);
    if (again.lines != table.lines) refuse(table.name, "changed while it was being read");
  }
  for (const Index column : wanted) table.columns[column] = std::move(again.columns[column]);
}

}  // namespace yoke::detail::io
