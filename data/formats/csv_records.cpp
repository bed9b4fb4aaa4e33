#include "yoke/data/formats/csv_records.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "yoke/data/formats/limits.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/table.hpp"

namespace yoke::detail::io {
namespace {

constexpr std::size_t block_bytes = 1 << 18;
constexpr std::size_t npos = std::string_view::npos;

/// Splits lines into cells, carrying a quoted cell over from one line to the next.
struct Splitter {
  char delimiter;
  std::vector<std::string> cells;
  bool in_quotes = false;

  void feed(std::string_view line) {
    // The mark of a comment, such as numpy.savetxt's header, is not a cell.
    if (delimiter == ' ') line = trimmed(line.substr(line.starts_with("# ") ? 2 : 0));
    if (in_quotes) cells.back() += '\n';
    while (std::ssize(cells) <= limits::columns) {
      if (!in_quotes) start_cell(line);
      while (in_quotes) {
        const std::size_t quote = line.find('"');
        cells.back() += line.substr(0, quote);
        if (quote == npos) return;
        line.remove_prefix(quote + 1);
        in_quotes = line.starts_with('"');  // a doubled quote stands for one
        if (in_quotes) {
          cells.back() += '"';
          line.remove_prefix(1);
        }
      }
      const std::size_t end = line.find(delimiter);
      cells.back() += line.substr(0, end);
      cells.back() = std::string(trimmed(cells.back()));
      if (end == npos) return;
      line.remove_prefix(end + 1);
    }
  }

  void start_cell(std::string_view& line) {
    cells.emplace_back();
    while (line.starts_with(' ')) line.remove_prefix(1);
    in_quotes = line.starts_with('"');
    if (in_quotes) line.remove_prefix(1);
  }
};

/// The delimiter that finds the most numbers, and then the one on whose count the most lines agree.
char find_delimiter(std::string_view head, char line_end) {
  char best = ',';
  std::tuple<Index, Index> best_score{-1, -1};
  for (const char delimiter : {'\t', ';', ',', '|', ' '}) {
    Index numbers = 0;
    std::map<std::size_t, Index> lines_by_width;
    std::string_view rest = head;
    for (int count = 0; count < 100 && !rest.empty(); ++count) {
      const std::string_view line = rest.substr(0, rest.find(line_end));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      Splitter splitter{delimiter};
      splitter.feed(line);
      for (const std::string& cell : splitter.cells) numbers += parse_cell(cell).kind == ParsedCell::number;
      if (splitter.cells.size() > 1 && delimiter != ' ') ++lines_by_width[splitter.cells.size()];
    }
    // Spaces also stand between the words of a text cell, so they delimit only a file that has no other delimiter.
    if (delimiter == ' ' && std::get<0>(best_score) * 2 >= numbers) break;
    Index agreeing = 0;
    for (const auto& [width, lines] : lines_by_width) agreeing = std::max(agreeing, lines);
    if (const std::tuple score{numbers, agreeing}; score > best_score)
      std::tie(best, best_score) = std::pair(delimiter, score);
  }
  return best;
}

}  // namespace

Index Record::width() const {
  Index count = cells.size();
  while (count > 0 && cells[count - 1].empty()) --count;
  return count;
}

RecordReader::RecordReader(Stream stream) : stream_(std::move(stream)) {
  const std::string_view head = stream_.peek(block_bytes);
  if (head.find('\n') == npos && head.substr(0, head.size() - 1).find('\r') != npos) line_end_ = '\r';
  // Excel's way to state the delimiter.
  if (head.size() > 5 && head.starts_with("sep=") && std::string_view(",;|\t ").find(head[4]) != npos &&
      (head[5] == '\r' || head[5] == '\n')) {
    delimiter_ = head[4];
    next_line();
  } else {
    delimiter_ = find_delimiter(head, line_end_);
  }
}

std::optional<std::string_view> RecordReader::next_line() {
  std::size_t end = buffer_.find(line_end_, start_);
  while (end == npos) {
    buffer_.erase(0, std::exchange(start_, 0));
    const std::size_t held = buffer_.size();
    if (held > limits::line_bytes) {
      refuse(stream_.name(),
             fmt::format("line {} is longer than the limit of {} MiB", line_number_ + 1, limits::line_bytes >> 20));
    }
    buffer_.resize(held + block_bytes);
    buffer_.resize(held + stream_.read(std::span(buffer_).subspan(held)));
    if (buffer_.empty()) return {};
    if (buffer_.size() == held) buffer_ += line_end_;
    end = buffer_.find(line_end_, held);
  }
  std::string_view line = std::string_view(buffer_).substr(start_, end - start_);
  start_ = end + 1;
  ++line_number_;
  while (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

Record RecordReader::record_from(std::string_view line) {
  const Index first_line = line_number_;
  const auto fail = [&](std::string_view cause) {
    refuse(fmt::format("{}, line {}", stream_.name(), first_line), cause);
  };
  Splitter splitter{delimiter_};
  splitter.feed(line);
  while (splitter.in_quotes) {
    const auto next = next_line();
    if (!next || splitter.cells.back().size() > limits::line_bytes) {
      fail(fmt::format("the quote that opens column {} is never closed", splitter.cells.size() - 1));
    }
    splitter.feed(*next);
  }
  if (std::ssize(splitter.cells) > limits::columns) {
    fail(fmt::format("has more than the limit of {} columns", limits::columns));
  }
  return {first_line, std::move(splitter.cells)};
}

}  // namespace yoke::detail::io
