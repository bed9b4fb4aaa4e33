#pragma once

#include "yoke/data/preprocessing/columns.hpp"

/// From a table to the features that the training table's plan prescribes.
namespace yoke::detail::io {

/// What training learnt about its table.
struct TableSchema {
  ColumnPlan columns;  ///< empty unless the model was trained on a table
  Conventions conventions;

  /// The columns that give features, in the order of `Samples::features`.
  std::vector<const ColumnUse*> features() const;
  /// In the order of the outputs.
  std::vector<std::string> label_names() const;
  /// Gives the label columns their places among `names`, if those are theirs.
  void order_labels(std::span<const std::string> names);
  /// Whether a cell is one of the categories, and names no column.
  bool is_category(const std::string& cell) const;
};

/// Replaces the table of `samples` by features, and by its labels or, for a prediction, its ids. Returns `schema` with
/// this table's conventions, and with its label columns if it has others.
TableSchema convert_table(const TableSchema& schema, const Request& request, Samples& samples, Notes& notes);

/// Plans the columns of a training table, and converts it.
TableSchema fit_table(const Request& request, Samples& samples, Notes& notes);

/// Takes each column's mean over these samples as its fill value.
void fit_fills(TableSchema& schema, const Array& features);
void fill_gaps(const TableSchema& schema, const Samples& samples, Notes& notes);

/// Refuses a table from which nothing could be learnt.
void require_variation(const TableSchema& schema, const Samples& samples);

}  // namespace yoke::detail::io
