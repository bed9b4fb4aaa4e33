#include "yoke/data/formats/csv_records.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <ranges>
#include <utility>

#include <fmt/core.h>

#include "yoke/data/formats/cells.hpp"
#include "yoke/data/formats/limits.hpp"
#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {
namespace {

constexpr std::size_t block_bytes = 1 << 18;
constexpr std::size_t npos = std::string_view::npos;

/// Splits lines into cells, carrying a quoted cell over from one line to the next.
struct Splitter {
  char separator;
  std::vector<std::string> cells;
  bool in_quotes = false;

  void feed(std::string_view line) {
    // The mark of a comment, such as numpy.savetxt's header, is not a cell.
    if (separator == ' ') line = trimmed(line.substr(line.starts_with("# ") ? 2 : 0));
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
      const std::size_t end = line.find(separator);
      cells.back() += line.substr(0, end);
      cells.back() = std::string(trimmed(as_utf8(cells.back())));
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

constexpr std::string_view separators = ",;\t| ";

/// How well a separator explains the first records of a file.
struct Fit {
  Index agreeing = 0;  ///< records that have the usual number of cells, from the last up to a header
  double numbers = 0;  ///< the share of their cells that are numbers

  auto operator<=>(const Fit&) const = default;
};

Fit fit_of(char separator, std::string_view head, char line_end) {
  struct Counts {
    Index cells, numbers;
    bool hides_separator;
  };
  std::vector<Counts> records;
  std::map<Index, Index> records_by_width;
  for (Splitter splitter{separator}; records.size() < 100 && !head.empty();) {
    const std::string_view line = head.substr(0, head.find(line_end));
    head.remove_prefix(std::min(line.size() + 1, head.size()));
    if (!splitter.in_quotes && trimmed(line).empty()) continue;
    splitter.feed(line);
    if (splitter.in_quotes) continue;
    const std::vector<std::string> cells = std::exchange(splitter.cells, {});
    const auto hides_separator = [](const std::string& cell) {
      return cell.find_first_of(separators.substr(0, 4)) != npos && !is_amount(cell);
    };
    records.push_back(
        {std::ssize(cells), std::ranges::count_if(cells, is_amount), std::ranges::any_of(cells, hides_separator)});
    if (cells.size() > 1) ++records_by_width[std::ssize(cells)];
  }
  if (records_by_width.empty()) return {};
  const Index width = std::ranges::max_element(records_by_width, {}, [](const auto& entry) {
                        return std::pair(entry.second, entry.first);
                      })->first;
  Fit fit;
  for (const auto& record : std::views::reverse(records)) {
    if (record.cells != width && record.numbers == 0 && fit.agreeing > 0) break;
    // Spaces also stand between the words of a cell, so they part only lines that no other separator could.
    if (record.cells != width || (separator == ' ' && record.hides_separator && record.numbers > 0)) continue;
    ++fit.agreeing;
    fit.numbers += static_cast<double>(record.numbers);
  }
  if (fit.numbers == 0) return separator == ' ' ? Fit{} : fit;
  return {fit.agreeing, fit.numbers / static_cast<double>(fit.agreeing * width)};
}

char find_separator(const std::string& file, std::string_view head, char line_end) {
  std::array<Fit, separators.size()> fits;
  std::ranges::transform(separators, fits.begin(), [&](char separator) { return fit_of(separator, head, line_end); });
  const auto best = std::ranges::max_element(fits), rival = std::find(best + 1, fits.end(), *best);
  if (best->agreeing > 1 && rival < fits.end() - 1) {  // the space, which is last, loses a tie
    refuse(file, fmt::format("its cells may be separated by '{}' or by '{}'; say which with --separator",
                             separators[best - fits.begin()], separators[rival - fits.begin()]));
  }
  return separators[best - fits.begin()];
}

}  // namespace

Index Record::width() const {
  Index count = cells.size();
  while (count > 0 && cells[count - 1].empty()) --count;
  return count;
}

RecordReader::RecordReader(Stream stream, std::optional<char> separator) : stream_(std::move(stream)) {
  if (separator && (std::isalnum(static_cast<unsigned char>(*separator)) || std::strchr("\"+-.\r\n", *separator)))
    refuse(stream_.name(), fmt::format("'{}' cannot separate cells, as it is part of them", *separator));
  const std::string_view head = stream_.peek(block_bytes);
  if (head.find('\n') == npos && head.substr(0, head.size() - 1).find('\r') != npos) line_end_ = '\r';
  // Excel's way to state the separator.
  if (head.size() > 5 && head.starts_with("sep=") && separators.find(head[4]) != npos &&
      (head[5] == '\r' || head[5] == '\n')) {
    separator_ = separator.value_or(head[4]);
    next_line();
  } else {
    separator_ = separator ? *separator : find_separator(stream_.name(), head, line_end_);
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
  Splitter splitter{separator_};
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
  return {first_line, line_number_, std::move(splitter.cells)};
}

}  // namespace yoke::detail::io
