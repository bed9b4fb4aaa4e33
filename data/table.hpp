#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "yoke/runtime/shape.hpp"

namespace yoke::detail::io {

/// What the text of one cell stands for.
struct ParsedCell {
  enum Kind {
    number,
    word,
    missing
  };  ///< missing: blank, NaN or infinite
      /// The marks of 1.234 and 1,234 are doubtful, as they may group thousands.
  enum Mark { none, point, comma, doubtful_point, doubtful_comma, mark_count };

  Kind kind;
  double value = 0;
  Mark mark = none;
};

/// `text` has no white space at its ends.
ParsedCell parse_cell(std::string_view text);

/// What to make of the point or comma `mark` in a number.
ParsedCell::Mark mark_of(std::string_view number, char mark);

/// The cells of one column: a byte each, until one is not a whole number from 0 to 255.
class Column {
 public:
  std::string name;

  void reserve(Index rows) { bytes_.reserve(rows); }
  void add_byte(std::uint8_t value) {
    if (holds_bytes() && first_with_[ParsedCell::none]) return bytes_.push_back(value);
    add_number(value, ParsedCell::none);
  }
  void add_number(double value, ParsedCell::Mark mark) {
    if (!first_with_[mark]) first_with_[mark] = size();
    store(value);
  }
  void add(std::string_view text);

  Index size() const { return holds_bytes() ? bytes_.size() : numbers_.size(); }
  bool holds_bytes() const { return numbers_.empty(); }
  /// Zero for a word or a missing cell.
  double number(Index row) const { return holds_bytes() ? bytes_[row] : numbers_[row]; }
  /// The word, or the number in its shortest spelling.
  std::string text(Index row) const;

  /// Whether its words are what the column is about, and not strays among numbers.
  bool is_text() const;
  bool is_blank() const { return missing_count_ == size(); }
  /// The distinct words.
  const std::vector<std::string>& words() const { return words_; }
  std::optional<Index> first_word() const { return first_word_; }
  std::optional<Index> first_missing() const { return first_missing_; }
  std::optional<Index> first_with(ParsedCell::Mark mark) const { return first_with_[mark]; }

 private:
  void store(double value) {
    if (holds_bytes()) {
      if (value >= 0 && value <= 255 && value == static_cast<int>(value)) return bytes_.push_back(value);
      widen();
    }
    numbers_.push_back(value);
  }
  void widen();

  std::vector<std::uint8_t> bytes_;
  std::vector<double> numbers_;
  std::vector<std::int32_t> word_of_row_;  ///< -1 for a number; ends with the last word
  std::vector<std::string> words_;
  std::unordered_map<std::string, std::int32_t> word_index_;
  Index word_count_ = 0;
  Index missing_count_ = 0;
  std::optional<Index> first_word_, first_missing_, first_with_[ParsedCell::mark_count];
};

/// Every cell of a text file. Faults in cells are reported later, and only for the columns that are used.
struct Table {
  std::string name;
  std::vector<Column> columns;
  std::vector<Index> lines;  ///< of each row in the file; empty for a row given in memory
  bool has_header = false;
  bool expects_decimal_commas = false;
  std::optional<std::vector<std::string>> sklearn_classes;  ///< from a first row "N,F,names..."

  Index rows() const { return columns[0].size(); }
  Index width() const { return columns.size(); }
  /// For example "column 2 ('age')". Columns count from 0, as in --label-column.
  std::string title(Index column) const;
  /// For example "people.csv, line 7, column 2 ('age')".
  std::string place(Index row, Index column) const;
};

}  // namespace yoke::detail::io
