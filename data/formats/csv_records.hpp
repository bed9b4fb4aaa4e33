#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "yoke/data/streaming/stream.hpp"

namespace yoke::detail::io {

/// One row of a delimited file: a line, or several when a quoted cell holds line breaks.
struct Record {
  Index line = 0, last_line = 0;
  std::vector<std::string> cells;  ///< in UTF-8, trimmed and without their quotes

  /// The number of cells up to the last that is not blank.
  Index width() const;
};

/// Cuts a text file into lines and cells, finding out which line ending it uses and, unless told, which separator.
class RecordReader {
 public:
  RecordReader(Stream stream, std::optional<char> separator);

  char separator() const { return separator_; }
  Index line_number() const { return line_number_; }
  Index bytes_consumed() const { return stream_.position() - (buffer_.size() - start_); }

  /// The next line without its ending. Valid until the next call.
  std::optional<std::string_view> next_line();
  /// The record that starts with `line`, which `next_line` has just given.
  Record record_from(std::string_view line);

 private:
  Stream stream_;
  char line_end_ = '\n';
  char separator_ = ',';
  std::string buffer_;
  std::size_t start_ = 0;
  Index line_number_ = 0;
};

}  // namespace yoke::detail::io
