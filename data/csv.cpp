#include "yoke/data/csv.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include "yoke/data/csv_heading.hpp"
#include "yoke/data/limits.hpp"
#include "yoke/data/text.hpp"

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

/// Whether `add_plain_line` can read `line`: it has no quotes, is not blank and has one delimiter between cells.
bool is_plain(std::string_view line, char delimiter) {
  const auto is_content = [&](char c) { return c > ' ' && c != delimiter; };
  return delimiter != ' ' && line.find('"') == std::string_view::npos && std::ranges::any_of(line, is_content);
}

/// As `add_record`, without copying cells. This is where a large file spends its time.
void add_plain_line(Table& table, std::string_view line, Index line_number, char delimiter) {
  const char* at = line.data();
  const char* const end = at + line.size();
  for (Column& column : table.columns) {
    if (at > end) refuse_width(table, line_number, &column - table.columns.data());
    const char* const start = at;
    std::uint32_t whole = 0;
    for (; at < end && *at >= '0' && *at <= '9'; ++at) whole = whole * 10 + (*at - '0');
    if (at > start && at - start <= 9 && (at == end || *at == delimiter)) {
      column.add_whole(whole);
    } else {
      at = static_cast<const char*>(std::memchr(at, delimiter, end - at));
      if (!at) at = end;
      column.add({start, at});
    }
    ++at;  // a line is followed by its ending, so this stays inside the buffer
  }
  if (at < end && is_plain({at, end}, delimiter))
    refuse_width(table, line_number, std::ranges::count(line, delimiter) + 1);
  table.lines.push_back(line_number);
}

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
  while (const auto line = reader.next_line()) {
    if (is_plain(*line, reader.delimiter())) {
      add_plain_line(table, *line, reader.line_number(), reader.delimiter());
    } else {
      add_record(table, reader.record_from(*line));
    }
  }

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
