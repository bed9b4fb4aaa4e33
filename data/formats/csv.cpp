#include "yoke/data/formats/csv.hpp"

#include <algorithm>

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
    cells += record.cells.size();
    head.push_back(std::move(record));
  }
  return head;
}

[[noreturn]] void refuse_width(const Table& table, Index line, Index cells) {
  refuse(fmt::format("{}, line {}", table.name, line),
         fmt::format("the table has {} columns, but this line has {}", table.width(), cells));
}

void add_record(Table& table, const Record& record) {
  if (record.width() == 0) return;
  if (std::ssize(record.cells) < table.width()) refuse_width(table, record.line, record.cells.size());
  if (record.width() > table.width()) refuse_width(table, record.line, record.width());
  for (Index column = 0; column < table.width(); ++column) table.columns[column].add(record.cells[column]);
  table.lines.push_back(record.line);
}

/// Whether PlainLines can read `line`: it has no quotes, is not blank and has one delimiter between cells.
bool is_plain(std::string_view line, char delimiter) {
  const auto is_content = [&](char c) { return c > ' ' && c != delimiter; };
  return delimiter != ' ' && line.find('"') == std::string_view::npos && std::ranges::any_of(line, is_content);
}

/// Adds lines as `add_record` would, without copying cells. This is where a large file spends its time.
/// Lines are read a batch at a time and column by column, because writing one cell to each of hundreds of columns in
/// turn misses the cache every time.
class PlainLines {
 public:
  PlainLines(Table& table, char delimiter) : table_(table), delimiter_(delimiter) {}

  void add(std::string_view line, Index line_number) {
    // Every cell then ends with the delimiter, so no loop needs to watch for the line's end.
    cursors_.push_back({text_.size(), text_.size() + line.size() + 1, line_number});
    text_.append(line) += delimiter_;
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
      if (is_plain(rest, delimiter_)) refuse_width(table_, line, table_.width() + std::ranges::count(rest, delimiter_));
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
    if (*at == delimiter_ && first_digit == start && whole >= 1 && whole <= 3 && digits < 256) {
      column.add_byte(digits);
      return whole;
    }
    const bool has_point = *at == '.';
    at += has_point;
    const Index decimals = has_point ? read_digits() : 0;
    if (*at != delimiter_ || whole == 0 || whole + decimals > 15) {
      at = &text_[text_.find(delimiter_, at - text_.data())];
      column.add({start, at});
    } else if (const double value = (first_digit == start ? 1 : -1) * static_cast<double>(digits); has_point) {
      column.add_number(value / powers[decimals], mark_of({start, at}, '.'));
    } else {
      column.add_number(value, ParsedCell::none);
    }
    return at - start;
  }

  Table& table_;
  char delimiter_;
  std::string text_;
  std::vector<Cursor> cursors_;
};

}  // namespace

Table read_csv(const std::filesystem::path& file, std::optional<bool> header, Notes& notes) {
  Table table{.name = file.string()};
  const Index file_bytes = Stream::measure(file);
  require_memory(table.name, file_bytes);
  RecordReader reader(open_text(file));
  const std::vector<Record> head = read_head(reader);
  const Heading heading = find_heading(table.name, head, header, notes);

  table.has_header = !heading.names.empty();
  table.expects_decimal_commas = reader.delimiter() == ';';
  table.columns.resize(heading.width);
  const double rows_expected = 1.1 * head.size() * file_bytes / std::max<Index>(reader.bytes_consumed(), 1);
  for (Index column = 0; column < table.width(); ++column) {
    if (table.has_header) table.columns[column].name = heading.names[column];
    table.columns[column].reserve(std::min<Index>(rows_expected, file_bytes / table.width()));
  }

  for (const Record& record : std::span(head).subspan(heading.records)) add_record(table, record);
  PlainLines plain(table, reader.delimiter());
  while (const auto line = reader.next_line()) {
    if (is_plain(*line, reader.delimiter())) {
      plain.add(*line, reader.line_number());
    } else {
      plain.flush();
      add_record(table, reader.record_from(*line));
    }
  }
  plain.flush();

  if (table.rows() == 0)
    refuse(table.name, "the table is empty: it has a header but no rows; pass --header no if that line is data");
  if (heading.sklearn_rows) {
    if (table.rows() != *heading.sklearn_rows) {
      refuse(table.name, fmt::format("line {} announces {} rows, as scikit-learn's files do, but {} follow",
                                     head[0].line, *heading.sklearn_rows, table.rows()));
    }
    table.sklearn_classes = heading.sklearn_classes;
  }
  return table;
}

}  // namespace yoke::detail::io
