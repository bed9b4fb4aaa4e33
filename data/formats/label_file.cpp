#include "yoke/data/formats/label_file.hpp"

#include <cstring>

#include <fmt/core.h>

#include "yoke/data/formats/cells.hpp"
#include "yoke/data/formats/csv.hpp"
#include "yoke/data/formats/csv_heading.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/columns.hpp"
#include "yoke/data/preprocessing/names.hpp"

namespace yoke::detail::io {
namespace {

using Names = std::vector<std::string>;

Table read_table(const std::filesystem::path& file, const DataSource& source, Index samples, Notes& notes) {
  // A file of class names does not show whether its first line is one of them, but the count does.
  Notes unheard;
  Table table = read_csv(file, {.header = false, .separator = source.separator}, unheard);
  const bool starts_with_word = std::ranges::any_of(table.columns, [](const Column& column) {
    return column.form() == Column::text && !column.is_gap(0) && !is_amount(column.cell(0));
  });
  if (!starts_with_word || table.rows() == samples) return table;
  return read_csv(file, {table.rows() == samples + 1 ? std::optional(true) : std::nullopt, source.separator}, notes);
}

/// How the rows of a table of labels pair with samples, by one of its columns.
struct Join {
  Index column;
  std::optional<Index> sample_column;
  Names keys, unmatched;  ///< of the rows; of the samples that have no row
  std::vector<Index> rows;
};

/// The row whose key is the end of `path`, with or without its extension.
std::optional<Index> find_file(const NameIndex& keys, std::string_view path) {
  for (;; path.remove_prefix(path.find('/') + 1)) {
    if (const auto row = keys.find(path)) return row;
    if (const auto row = keys.find(path.substr(0, path.rfind('.')))) return row;
    if (path.find('/') == std::string_view::npos) return {};
  }
}

Join join_files(Table& labels, Index column, const FileList& files) {
  Join join{.column = column, .keys = cells_of(labels, column)};
  Names names;
  for (std::string& key : join.keys) {
    std::ranges::replace(key, '\\', '/');
    names.push_back(key.substr(key.rfind('/') + 1));
  }
  // The folders in a key matter only if the names alone are not enough.
  const NameIndex index(distinct_names(names).size() == names.size() ? names : join.keys);
  for (Index n = 0; n < files.size(); ++n) {
    const auto row = find_file(index, files[n]);
    row ? join.rows.push_back(*row) : join.unmatched.push_back(files[n]);
  }
  return join;
}

Join join_tables(Table& labels, Index column, Table& samples, Index sample_column) {
  Join join{column, sample_column, cells_of(labels, column)};
  const Names ids = cells_of(samples, sample_column);
  if (ids == join.keys) return {column, sample_column, ids, {}, indices(labels.rows())};
  const NameIndex index(join.keys);
  for (const std::string& id : ids) {
    const auto row = index.find(id);
    row ? join.rows.push_back(*row) : join.unmatched.push_back(id);
  }
  return join;
}

bool names_files(std::string_view heading) {
  constexpr std::string_view words[] = {"file", "filename", "filepath", "fname", "path", "image", "img", "name"};
  const Names found = words_in(heading);
  return std::ranges::find_first_of(found, words) != found.end();
}

/// The join that pairs the most samples, if a column is named as a key or pairs most of them.
std::optional<Join> find_join(Table& labels, std::span<const Index> columns, Samples& samples) {
  std::optional<Join> best;
  const auto consider = [&](Join join, bool is_named) {
    const bool pairs_most =
        distinct_names(join.keys).size() * 2 > join.keys.size() && join.rows.size() > join.unmatched.size();
    // A row index, which has no name, gives way to a real id.
    const auto merit = [&](const Join& j) { return std::pair(!labels.columns[j.column].name.empty(), j.rows.size()); };
    if ((is_named || pairs_most) && (!best || merit(join) > merit(*best))) best = std::move(join);
  };
  for (const Index column : columns) {
    const std::string heading = labels.columns[column].name;
    const bool is_named = !heading.empty() && is_id(labels, column);
    if (!samples.images.empty() &&
        (is_named || names_files(heading) || column == 0 || labels.columns[column].form() == Column::text))
      consider(join_files(labels, column, samples.images), is_named || names_files(heading));
    if (!samples.table || is_label_name(heading)) continue;
    if (!samples.table->has_header || !labels.has_header) {
      // Without names to go by, the first columns are ids only if they pair every row with one other.
      if (column > 0) continue;
      Join join = join_tables(labels, 0, *samples.table, 0);
      if (std::ssize(std::set(join.rows.begin(), join.rows.end())) == samples.size()) consider(std::move(join), false);
      continue;
    }
    for (Index other = 0; other < samples.table->width(); ++other) {
      const bool is_namesake = folded(samples.table->columns[other].name) == folded(heading);
      if (is_namesake || (is_named && !samples.table->columns[other].name.empty() && is_id(*samples.table, other)))
        consider(join_tables(labels, column, *samples.table, other), is_named);
    }
  }
  return best;
}

void require_whole(const Join& join, const Table& labels, const Samples& samples) {
  std::vector<Index> uses(join.keys.size());
  for (const Index row : join.rows) ++uses[row];
  Names unused, shared;
  for (std::size_t row = 0; row < uses.size(); ++row) {
    if (uses[row] == 0) unused.push_back(join.keys[row]);
    if (uses[row] > 1 && !samples.table) shared.push_back(join.keys[row]);
  }
  std::string faults;
  const auto add = [&](const Names& names, std::string_view what) {
    if (!names.empty()) faults += fmt::format("; {} {}", what, listed(names));
  };
  add(join.unmatched, "there is no label for");
  add(unused, "a label is repeated, or has no sample, for");
  add(shared, "several files are called");
  if (!faults.empty())
    refuse(labels.name, fmt::format("{} does not match up with {}{}", labels.title(join.column), samples.name, faults));
}

/// The columns that a model was trained on, if the table has them. It is refused for having only some.
std::vector<Index> remembered(const Table& table, const Names& known) {
  Names headings(table.width());
  std::ranges::transform(table.columns, headings.begin(), &Column::name);
  std::vector<Index> columns = positions_of(known, headings);
  const auto is_there = [&](const std::string& name) { return !positions_of({&name, 1}, headings).empty(); };
  if (columns.empty() && std::ranges::any_of(known, is_there)) {
    refuse(table.name, fmt::format("has only some of the model's label columns {}; choose its own with --label-column",
                                   listed(known)));
  }
  return columns;
}

void require_one_order(const Table& labels, const Samples& samples) {
  if (labels.rows() != samples.size()) {
    refuse(labels.name, fmt::format("samples and labels differ in number: {} holds {} samples, and this file {} labels",
                                    samples.name, samples.size(), labels.rows()));
  }
  require_evident_order(labels.name, samples.images);
}

}  // namespace

void require_evident_order(const std::string& labels, const FileList& files) {
  for (Index n = 1; n < files.size(); ++n) {
    if (strverscmp(files[n - 1].c_str(), files[n].c_str()) < 0) continue;
    refuse(labels, fmt::format("does not name the files, and {} may come before {} or after it; give the labels as a "
                               "table with a column of file names",
                               files[n - 1], files[n]));
  }
}

Labels read_label_file(const std::filesystem::path& file, const Request& request, Samples& samples, Notes& notes) {
  const DataSource& source = request.source;
  Table table = read_table(file, source, samples.size(), notes);
  std::vector<Index> columns =
      source.labels.empty() && samples.table ? std::vector<Index>() : chosen_labels(table, source);
  const bool is_chosen = !columns.empty();
  if (!is_chosen) columns = remembered(table, request.label_columns);
  const bool is_remembered = !is_chosen && !columns.empty();
  std::vector<Index> others = indices(table.width());
  std::erase_if(others, [&](Index column) { return std::ranges::count(columns, column) > 0; });

  const std::optional<Join> join = table.width() > 1 ? find_join(table, others, samples) : std::nullopt;
  join ? require_whole(*join, table, samples) : require_one_order(table, samples);
  std::erase_if(others, [&](Index column) {
    return (join && column == join->column) || is_id(table, column) || is_empty(table, column);
  });
  if (columns.empty()) columns = named_as_label(table, others);
  if (columns.empty()) columns = others;
  if (columns.empty()) refuse(table.name, "has no column of labels");
  if (is_remembered && !others.empty() && request.purpose == Purpose::training) {
    notes.remarks.push_back(
        fmt::format("{}: not among the model's labels, and left out: {}; --label-column chooses others", table.name,
                    table.titles(others)));
  }
  if (!is_chosen && !is_remembered && table.has_header && !request.label_columns.empty() &&
      request.purpose != Purpose::training) {
    notes.warnings.push_back(fmt::format("{}: lacks the model's label {}, so it is scored on {}", table.name,
                                         listed(request.label_columns), table.titles(columns)));
  }

  Labels labels = labels_from(table, columns, request.labels_are_names, source, {});
  if (!join) return labels;
  notes.remarks.push_back(
      fmt::format("{}: labels are matched to samples by {}", table.name, table.title(join->column)));
  if (samples.table) samples.table->key = join->sample_column;
  return labels.selected(join->rows);
}

}  // namespace yoke::detail::io
