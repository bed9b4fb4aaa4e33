#pragma once

#include <optional>

#include "yoke/data/formats/file_list.hpp"
#include "yoke/data/formats/parts.hpp"
#include "yoke/data/formats/table.hpp"
#include "yoke/data/preprocessing/model_spec.hpp"
#include "yoke/data/streaming/stream.hpp"
#include "yoke/runtime/array.hpp"

namespace yoke::detail::io {

class TokenRows;

/// Labels as a file has them.
struct Labels {
  std::string source;
  Array numbers;                     ///< f64 [N, columns] with NaN for gaps; or of any type with more axes
  std::vector<std::string> words;    ///< in place of `numbers`, for text labels
  std::vector<std::string> names;    ///< of the numbered classes, when the file gives them
  std::vector<std::string> columns;  ///< names, when the labels come from a table with a header
  std::vector<Index> lines;          ///< of each label, when they come from a table
  bool are_folders = false;          ///< whether they are the names of class folders
  std::string why_none;              ///< what stands in the way, if there are no labels

  explicit operator bool() const { return numbers || !words.empty(); }
  Index size() const { return numbers ? numbers.shape()[0] : std::ssize(words); }
  /// The file and the line or sample of label `n`.
  std::string place(Index n) const;
  Labels selected(std::span<const Index> rows) const;
};

/// Samples as files have them. One of `features`, `table`, `images` and `inputs` is set.
struct Samples {
  std::string name;
  std::string format;
  std::filesystem::path file;  ///< that the samples are in, or the folder of several
  Array features;              ///< a table's become [rows, columns], with NaN for gaps and indices for categories
  /// Set if the features stay in their file, or are a corpus. `features` then has their type and shape, but no rows.
  std::shared_ptr<const TokenRows> tokens;
  std::optional<Table> table;
  FileList images;
  std::vector<Samples> inputs;  ///< one for each of a model's named inputs
  double full_scale = 0;        ///< the value of white, for images and 8-bit arrays
  Array lengths;                ///< i32 [N]
  Labels labels;
  Array targets;  ///< what the labels become for a model
  std::vector<std::string> ids;
  std::optional<std::string> id_column;
  std::optional<Split> split;  ///< if the source names them as one
  std::set<Split> other_splits;

  Index size() const;
  /// Whether the targets are the tokens that follow the features, so that there are no labels.
  bool is_corpus() const;
  void take_splits(const Selection& selection);
  /// A copy of some samples, without their `labels`.
  Samples selected(std::span<const Index> rows) const;
  /// Keeps only these samples, in rising order. Their features move within the memory that they have.
  void keep(std::span<const Index> rows);
};

/// What is to be read, and what for.
struct Request {
  DataSource source;
  Purpose purpose = Purpose::training;
  ModelSpec model;
  bool labels_are_names = false;           ///< whether they are text even if they look like numbers
  bool is_users_own = true;                ///< false if the options were given for other data, and so need not apply
  std::vector<std::string> label_columns;  ///< the names of those that the model was trained on
  IsCategory is_category;
};

/// A copy of the given entries of the first axis.
Array gather_rows(const Array& array, std::span<const Index> rows);
/// 0, 1, ..., `count` - 1.
std::vector<Index> indices(Index count);

}  // namespace yoke::detail::io
