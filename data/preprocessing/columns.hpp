#pragma once

#include "yoke/data/preprocessing/column_values.hpp"

/// What each column of a training table is for.
namespace yoke::detail::io {

struct ColumnUse {
  enum Role { feature, label, ignored };

  std::string name;
  Role role = feature;
  ColumnType type = ColumnType::number;
  std::vector<std::string> categories;  ///< sorted; each becomes one feature, and "" stands for a gap
  std::optional<double> fill;           ///< for a gap among numbers or dates, if the training rows are known
  Index output = 0;                     ///< of a label: its place among the labels

  /// The number of features that it gives.
  Index width() const { return role != feature ? 0 : type == ColumnType::category ? std::ssize(categories) : 1; }
};

/// One entry for each column of the training table.
using ColumnPlan = std::vector<ColumnUse>;

struct LabelSearch {
  bool is_settled = false;                ///< whether the labels are in a file of their own
  bool may_guess = true;                  ///< whether a column may be taken for looking like classes
  Index classes = 0;                      ///< the most that the model can have, if that is known
  std::optional<Index> unlabelled_width;  ///< a table with just this many columns needs no label
};

ColumnPlan plan_columns(const Table& table, const DataSource& source, const LabelSearch& search, Notes& notes);

/// For example "'age' gives 1, 'town' gives 12; dropped: 'id'".
std::string describe_widths(const ColumnPlan& plan);

/// The columns that the `words` of an `option` stand for: names, or indices from either end.
std::vector<Index> find_columns(const Table& table, std::span<const std::string> words, std::string_view option);
/// Those of --label-column.
std::vector<Index> chosen_labels(const Table& table, const DataSource& source);
/// The one of `columns` that is a label by its name, or none.
std::vector<Index> named_as_label(const Table& table, std::vector<Index> columns);

/// Such as "index", "sample_id" and "CustomerId".
bool is_named_as_id(std::string_view name);
/// Whether a column only tells the rows apart.
bool is_id(const Table& table, Index column);
/// Whether it has nothing but gaps. One row is too few to tell.
bool is_empty(const Table& table, Index column);

}  // namespace yoke::detail::io
