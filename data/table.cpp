#include "yoke/data/table.hpp"

#include <algorithm>
#include <cmath>

#include <fast_float/fast_float.h>
#include <fmt/core.h>

#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::optional<double> parse_number(std::string_view text, char decimal_mark) {
  double value = 0;
  const char* const begin = std::to_address(text.begin());
  const char* const end = begin + text.size();
  const fast_float::parse_options options(fast_float::chars_format::general, decimal_mark);
  const auto result = fast_float::from_chars_advanced(begin, end, value, options);
  if (result.ptr != end || result.ec == std::errc::invalid_argument) return {};
  return value;
}

}  // namespace

ParsedCell::Mark mark_of(std::string_view number, char mark) {
  if (number.starts_with('-')) number.remove_prefix(1);
  const bool may_group = number.size() >= 5 && number.size() <= 7 && number[0] != '0' &&
                         number[number.size() - 4] == mark &&
                         std::ranges::all_of(number.substr(number.size() - 3), is_digit);
  if (mark == '.') return may_group ? ParsedCell::doubtful_point : ParsedCell::point;
  return may_group ? ParsedCell::doubtful_comma : ParsedCell::comma;
}

ParsedCell parse_cell(std::string_view text) {
  if (text.empty()) return {ParsedCell::missing};
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  ParsedCell::Mark mark = ParsedCell::none;
  std::optional<double> value = parse_number(text, '.');
  if (value) {
    if (std::ranges::find(text, '.') != text.end()) mark = mark_of(text, '.');
  } else if (constexpr std::string_view minus = "\u2212"; text.starts_with(minus)) {
    return parse_cell(fmt::format("-{}", text.substr(minus.size())));
  } else if (is_digit(text.back())) {
    value = parse_number(text, ',');
    mark = mark_of(text, ',');
  }
  if (!value) return {ParsedCell::word};
  if (!std::isfinite(*value)) return {ParsedCell::missing};
  return {ParsedCell::number, *value, mark};
}

void Column::widen() {
  numbers_.reserve(bytes_.capacity());
  numbers_.assign(bytes_.begin(), bytes_.end());
  bytes_ = std::vector<std::uint8_t>();
}

void Column::add(std::string_view text) {
  if (text.empty() || !is_digit(text.front()) || !is_digit(text.back())) text = trimmed(text);
  const ParsedCell cell = parse_cell(text);
  if (cell.kind == ParsedCell::number) return add_number(cell.value, cell.mark);
  const Index row = size();
  store(0);
  if (cell.kind == ParsedCell::missing) {
    if (missing_count_++ == 0) first_missing_ = row;
  } else {
    if (word_count_++ == 0) first_word_ = row;
    const auto [entry, is_new] = word_index_.try_emplace(as_utf8(text), words_.size());
    if (is_new) words_.push_back(entry->first);
    word_of_row_.resize(row, -1);
    word_of_row_.push_back(entry->second);
  }
}

std::string Column::text(Index row) const {
  if (row < std::ssize(word_of_row_) && word_of_row_[row] >= 0) return words_[word_of_row_[row]];
  return fmt::format("{}", number(row));
}

bool Column::is_text() const {
  const Index number_count = size() - word_count_ - missing_count_;
  const auto stands_for_missing = [](const std::string& word) {
    constexpr std::string_view markers[] = {"?", "-", ".", "na", "n/a", "#n/a", "null", "none", "missing", "unknown"};
    return std::ranges::count(markers, lower_case(word)) > 0;
  };
  if (number_count > 0 && std::ranges::all_of(words_, stands_for_missing)) return false;
  // The second case is an alphabet such as 0-9 with A-F.
  return word_count_ > number_count || (words_.size() >= 3 && word_count_ * 3 >= number_count);
}

std::string Table::title(Index column) const {
  const std::string& heading = columns[column].name;
  return heading.empty() ? fmt::format("column {}", column) : fmt::format("column {} ({})", column, in_quotes(heading));
}

std::string Table::place(Index row, Index column) const {
  if (lines.empty()) return fmt::format("{}, {}", name, title(column));
  return fmt::format("{}, line {}, {}", name, lines[row], title(column));
}

}  // namespace yoke::detail::io
