#pragma once

#include <optional>

#include "yoke/data/formats/file_list.hpp"
#include "yoke/data/source.hpp"
#include "yoke/data/streaming/stream.hpp"
#include "yoke/data/table.hpp"
#include "yoke/runtime/array.hpp"

namespace yoke::detail::io {

/// Labels as a file has them.
struct Labels {
  std::string source;
  Array numbers;                     ///< f64 [N, columns]
  std::vector<std::string> words;    ///< in place of `numbers`, for text labels
  std::vector<std::string> names;    ///< of the numbered classes, when the file gives them
  std::vector<std::string> columns;  ///< names, when the labels come from a table with a header
  std::vector<Index> lines;          ///< of each label, when they come from a table
  std::string why_none;              ///< what stands in the way, if there are no labels

  explicit operator bool() const { return numbers || !words.empty(); }
  Index size() const { return numbers ? numbers.shape()[0] : std::ssize(words); }
  /// The file and the line or sample of label `n`.
  std::string place(Index n) const;
};

/// Samples as files have them, before anything is known of a model. One of `features`, `table` and `images` is set.
struct Samples {
  std::string name;
  std::string format;
  std::filesystem::path file;  ///< that the samples are in, or the folder of several
  Array features;
  std::optional<Table> table;
  FileList images;
  double full_scale = 0;  ///< the value of white, for images and 8-bit arrays
  Array lengths;          ///< i32 [N]
  Labels labels;
  bool is_split = false;        ///< whether the source names its samples as one split
  bool has_test_split = false;  ///< whether these are training samples with test samples beside them

  Index size() const;
};

/// Reads whatever `source` holds. If it holds both splits and does not choose, `preferred` is read.
Samples read_samples(const DataSource& source, Split preferred, Notes& notes);

/// Refuses the options of `source` that mean nothing for the `samples` it turned out to hold.
void require_applicable(const DataSource& source, const Samples& samples);

}  // namespace yoke::detail::io
