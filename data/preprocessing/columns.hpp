#pragma once

#include "yoke/data/preprocessing/samples.hpp"

namespace yoke::detail::io {

/// What one column of the training table was used for.
struct ColumnUse {
  enum Role { feature, label, ignored };

  std::string name;
  Role role = feature;
  bool is_text = false;
  std::vector<std::string> categories;  ///< of a text feature, sorted; each becomes one feature
  Index output = 0;                     ///< of a label: its place among the labels
};

/// One entry for each column of the training table.
using ColumnPlan = std::vector<ColumnUse>;

/// Whether a column called `name` is a label by convention.
bool is_label_name(std::string_view name);

struct LabelSearch {
  bool may_guess = true;                  ///< whether the first or last column may be taken for looking like classes
  std::optional<Index> unlabelled_width;  ///< a table with just this many columns needs no label
};

/// Decides what each column is for.
ColumnPlan plan_columns(const Table& table, const DataSource& source, const LabelSearch& search, Notes& notes);

/// Replaces the table of `samples` by features, and by labels if they are `wanted` and it has them.
void apply_columns(const ColumnPlan& plan, const DataSource& source, bool labels_wanted, Samples& samples,
                   Notes& notes);

}  // namespace yoke::detail::io
