#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "yoke/runtime/shape.hpp"

namespace yoke::detail::io {

/// What a column's cells say about two conventions, such as the two decimal marks. Each entry is a row.
struct Evidence {
  std::optional<Index> against[2];  ///< the first cell that only the other convention reads
  std::optional<Index> doubt;       ///< the first cell that they read differently
  bool has_whole_numbers = false;
};

/// The cells of one column, in as little memory as they allow.
class Column {
 public:
  enum Form {
    numbers,  ///< plain numbers and gaps; a byte each, until one is not a whole number from 0 to 255
    text,     ///< as they are spelt
    skipped,  ///< none; a column of numbers that meets any other cell must be read again, as text
  };

  explicit Column(std::string heading = "", Form form = numbers) : name(std::move(heading)), form_(form) {}

  std::string name;
  Evidence marks;  ///< of the numbers that were read with a decimal point

  void reserve(Index rows) { bytes_.reserve(form_ == numbers ? rows : 0); }
  void add(std::string_view cell);
  /// NaN is a gap.
  void add_number(double value) {
    if (holds_bytes()) {
      if (value >= 0 && value <= 255 && value == static_cast<int>(value)) return bytes_.push_back(value);
      widen();
    }
    numbers_.push_back(value);
  }
  /// Adds a number that has a point, which could also group thousands if it `is_doubtful`, as in 1.234.
  void add_fraction(double value, bool is_doubtful) {
    if (std::optional<Index>& first = is_doubtful ? marks.doubt : marks.against[1]; !first) first = size();
    add_number(value);
  }

  Form form() const { return form_; }
  Index size() const { return std::ssize(bytes_) + std::ssize(numbers_) + std::ssize(ends_); }
  bool holds_bytes() const { return numbers_.empty(); }
  double number(Index row) const { return holds_bytes() ? bytes_[row] : numbers_[row]; }
  std::string_view cell(Index row) const;
  bool is_gap(Index row) const;

  /// Gives the memory of the first `rows` numbers back to the system. They must not be read again.
  void release(Index rows);

 private:
  void widen();

  Form form_;
  std::vector<std::uint8_t> bytes_;
  std::vector<double> numbers_;
  std::string characters_;
  std::vector<std::size_t> ends_;  // of each cell in `characters_`
};

/// Every cell of a text file. Faults in cells are reported later, and only for the columns that are used.
struct Table {
  std::string name;  ///< of the file
  std::vector<Column> columns;
  std::vector<Index> lines;  ///< of each row in the file; empty for a row given in memory
  bool has_header = false;
  char separator = 0;
  Index heading_lines = 0;  ///< above the first row
  Index total_line = 0;     ///< of a sum below the last row, if there is one
  bool keeps_empty_rows = false;
  std::optional<std::vector<std::string>> sklearn_classes;  ///< from a first row "N,F,names..."
  std::optional<Index> key;                                 ///< the column on which a file of labels was joined

  Index rows() const { return lines.empty() ? 1 : std::ssize(lines); }
  Index width() const { return std::ssize(columns); }
  /// For example "column 2 ('age')". Columns count from 0, as in --label-column.
  std::string title(Index column) const;
  std::string titles(std::span<const Index> some) const;
  /// For example "people.csv, line 7, column 2 ('age')".
  std::string place(Index row, Index column) const;
};

/// If set, it tells the words that a training saw in its rows, and which therefore are no header.
using IsCategory = std::function<bool(const std::string& cell)>;

}  // namespace yoke::detail::io
