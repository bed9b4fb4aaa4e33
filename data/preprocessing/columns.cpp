#include "yoke/data/preprocessing/columns.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include <fmt/core.h>

#include "yoke/data/formats/cells.hpp"
#include "yoke/data/formats/limits.hpp"
#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {
namespace {

using Indices = std::vector<Index>;

std::string titles(const Table& table, const Indices& columns) {
  std::string list;
  for (const Index column : columns) list += (list.empty() ? "" : ", ") + table.title(column);
  return list;
}

std::vector<std::string> names_of(const Table& table) {
  std::vector<std::string> names;
  names.reserve(table.width());
  for (const Column& column : table.columns) names.push_back(column.name);
  return names;
}

template <class Predicate>
Indices those(Indices columns, Predicate predicate) {
  std::erase_if(columns, std::not_fn(predicate));
  return columns;
}

/// The column that an option's `word` stands for.
Index find_column(const Table& table, const std::string& word, std::string_view option) {
  Index index = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), index);
  if (error == std::errc() && end == word.data() + word.size() && index >= -table.width() && index < table.width()) {
    return index < 0 ? index + table.width() : index;
  }
  const std::vector<std::string> names = names_of(table);
  const Index count = table.has_header ? std::ranges::count(names, word) : 0;
  if (count == 1) return std::ranges::find(names, word) - names.begin();
  refuse(table.name, fmt::format("{} {} matches {} of its {} columns{}", option, in_quotes(word), count, table.width(),
                                 table.has_header ? ": " + listed(names) : ", which have no names"));
}

bool is_bookkeeping(const Table& table, Index index) {
  const Column& column = table.columns[index];
  const bool is_pandas_index =
      (table.has_header && index == 0 && column.name.empty()) || column.name.starts_with("Unnamed: 0");
  // In a single row, a blank is a missing value rather than an empty column.
  const bool is_empty = column.name.empty() && column.is_blank() && table.rows() > 1;
  return is_pandas_index || is_empty || lower_case(column.name) == "id";
}

/// The columns of a table, as far as the options and the conventional names settle them.
struct Sorted {
  Indices labels;
  Indices rest;     ///< neither labels nor ignored
  Indices dropped;  ///< ignored without being asked
  bool labels_settled = false;
};

Sorted sort_columns(const Table& table, const DataSource& source) {
  Sorted sorted{.labels_settled = !source.label_columns.empty() || !source.labels.empty()};
  std::set<Index> taken;
  if (source.label_columns != std::vector<std::string>{"none"}) {
    if (!source.label_columns.empty() && !source.labels.empty()) {
      refuse(table.name, "--label-column and --labels both say where the labels are; pass one");
    }
    for (const std::string& word : source.label_columns) {
      sorted.labels.push_back(find_column(table, word, "--label-column"));
      if (!taken.insert(sorted.labels.back()).second) refuse(table.name, "--label-column names a column twice");
    }
  }
  for (const std::string& word : source.ignore_columns) {
    const Index column = find_column(table, word, "--ignore-columns");
    if (std::ranges::count(sorted.labels, column))
      refuse(table.name, table.title(column) + " is both label and ignored");
    taken.insert(column);
  }
  for (Index column = 0; column < table.width(); ++column) {
    if (!taken.contains(column)) (is_bookkeeping(table, column) ? sorted.dropped : sorted.rest).push_back(column);
  }
  return sorted;
}

Indices named_as_label(const Table& table, const Indices& columns) {
  const auto called = [&](std::string_view name) {
    return those(columns, [&](Index column) { return lower_case(table.columns[column].name) == name; });
  };
  const bool y_is_coordinate = !called("z").empty();
  Indices named = those(columns, [&](Index column) {
    return is_label_name(table.columns[column].name) && lower_case(table.columns[column].name) != "y";
  });
  if (named.size() > 1) refuse(table.name, "choose the label with --label-column among " + titles(table, named));
  if (!named.empty() || y_is_coordinate) return named;
  return called("y").size() == 1 ? called("y") : Indices{};
}

bool looks_like_classes(const Column& column) {
  if (column.is_text()) return column.words().size() >= 2 && std::ssize(column.words()) < column.size();
  std::unordered_set<double> distinct;
  for (Index row = 0; row < column.size(); ++row) {
    if (column.number(row) != std::floor(column.number(row))) return false;
    distinct.insert(column.number(row));
  }
  return distinct.size() >= 2 && std::ssize(distinct) < column.size();
}

Indices find_label(const Table& table, const Indices& columns, const LabelSearch& search) {
  if (table.sklearn_classes) return {table.width() - 1};
  if (Indices named = named_as_label(table, columns); !named.empty()) return named;
  if (std::ssize(columns) == search.unlabelled_width || columns.empty()) return {};
  Indices ends{columns.front()};
  if (columns.size() > 1) ends.push_back(columns.back());
  Indices likely = those(ends, [&](Index column) { return looks_like_classes(table.columns[column]); });
  if (search.may_guess && likely.size() == 1) return likely;
  // A damaged cell is the likelier reason why no column fits, and the more useful thing to hear.
  require_numbers(table, those(columns, [&](Index column) { return !table.columns[column].is_text(); }));
  refuse(table.name, fmt::format("cannot tell which column is the label; the candidates are {}. Pass --label-column "
                                 "with a name or an index, or 'none'",
                                 titles(table, ends)));
}

/// Whether a word is a number with a unit or with grouped digits, which one-hot features would turn into nonsense.
bool is_decorated_number(std::string word) {
  for (const std::string_view sign : {"$", "€", "£", "¥", "%", "\u00a0", "\u202f", " ", "'", ",", ".", "(", ")"}) {
    for (std::size_t at = 0; (at = word.find(sign, at)) != std::string::npos;) word.erase(at, sign.size());
  }
  if (word.ends_with('-')) word.pop_back();
  return parse_cell(word).kind == ParsedCell::number;
}

std::vector<std::string> categories_of(const Table& table, Index index, Notes& notes) {
  const Column& column = table.columns[index];
  if (std::ranges::all_of(column.words(), is_decorated_number)) {
    const Index row = *column.first_word();
    refuse(table.place(row, index), fmt::format("{} is not a plain number; remove units and thousands separators, or "
                                                "leave the column out with --ignore-columns",
                                                in_quotes(column.text(row))));
  }
  std::set<std::string> distinct;
  for (Index row = 0; row < table.rows(); ++row) {
    distinct.insert(column.text(row));
    if (std::ssize(distinct) > limits::categories) {
      refuse(table.name, fmt::format("{} has more than the limit of {} categories; leave it out with --ignore-columns",
                                     table.title(index), limits::categories));
    }
  }
  notes.remarks.push_back(
      fmt::format("{} is text and becomes {} one-hot features", table.title(index), distinct.size()));
  if (distinct.size() > 10 && std::ssize(distinct) * 2 > table.rows()) {
    notes.warnings.push_back(
        fmt::format("{} differs in most rows, so nothing can be learnt from it; consider "
                    "--ignore-columns",
                    table.title(index)));
  }
  std::vector<std::string> categories(distinct.begin(), distinct.end());
  if (const auto alike = look_alikes(categories); !alike.empty()) {
    notes.warnings.push_back(fmt::format("{}: {} count as different categories", table.title(index), listed(alike)));
  }
  return categories;
}

/// For each entry of a plan, the column of a table that holds it, or -1.
Indices match_by_name(const ColumnPlan& plan, const Table& table, const Sorted& sorted, Notes& notes) {
  std::unordered_map<std::string, Indices> by_name;
  for (const Indices* columns : {&sorted.rest, &sorted.dropped}) {
    for (const Index column : *columns) by_name[table.columns[column].name].push_back(column);
  }
  Indices found;
  std::vector<std::string> missing;
  for (const ColumnUse& use : plan) {
    // Columns that share a name are matched in their order.
    Indices& columns = by_name[use.name];
    found.push_back(columns.empty() ? -1 : columns.front());
    if (!columns.empty()) columns.erase(columns.begin());
    if (found.back() < 0 && use.role == ColumnUse::feature) missing.push_back(use.name);
  }
  if (!missing.empty()) {
    refuse(table.name, fmt::format("lacks columns that the model was trained with: {}; it has {}", listed(missing),
                                   listed(names_of(table))));
  }
  for (const Index column : sorted.rest) {
    if (std::ranges::count(by_name[table.columns[column].name], column)) {
      notes.remarks.push_back(fmt::format("{} was not in the training table and is left out", table.title(column)));
    }
  }
  return found;
}

Indices match_by_position(const ColumnPlan& plan, const Table& table, const Sorted& sorted) {
  Indices all(table.width());
  for (Index column = 0; column < table.width(); ++column) all[column] = column;
  const auto fill = [&](const Indices& columns, std::initializer_list<ColumnUse::Role> roles) -> Indices {
    const auto is_present = [&](const ColumnUse& use) { return std::ranges::count(roles, use.role) > 0; };
    if (std::ranges::count_if(plan, is_present) != std::ssize(columns)) return {};
    Indices found;
    for (Index next = 0; const ColumnUse& use : plan) found.push_back(is_present(use) ? columns[next++] : -1);
    return found;
  };
  using enum ColumnUse::Role;
  Indices found = fill(sorted.rest, {feature});
  if (found.empty() && sorted.labels.empty()) {
    found = fill(all, {feature, label, ignored});
    if (found.empty()) found = fill(sorted.rest, {feature, label});
    if (!found.empty() && found == fill(all, {feature, label}) && !fill(all, {feature, ignored}).empty()) {
      refuse(table.name,
             "has no header, so its extra columns may be labels or ignored ones; say which with "
             "--label-column or --ignore-columns");
    }
  }
  if (found.empty()) found = fill(sorted.labels.empty() ? all : sorted.rest, {feature, ignored});
  if (!found.empty()) return found;
  refuse(table.name, fmt::format("has {} columns, but the training table had {}, of which {} were features",
                                 table.width(), plan.size(), std::ranges::count(plan, feature, &ColumnUse::role)));
}

}  // namespace

bool is_label_name(std::string_view name) {
  const std::string lower = lower_case(name);
  return lower == "label" || lower == "class" || lower == "target" || lower == "y";
}

ColumnPlan plan_columns(const Table& table, const DataSource& source, const LabelSearch& search, Notes& notes) {
  Sorted sorted = sort_columns(table, source);
  if (!sorted.labels_settled) sorted.labels = find_label(table, sorted.rest, search);
  if (!sorted.labels.empty()) notes.remarks.push_back("the label is " + titles(table, sorted.labels));
  for (const Index column : sorted.dropped) {
    const std::string_view reason = table.columns[column].is_blank() ? "empty" : "an id or a row index";
    notes.remarks.push_back(fmt::format("{} is {}, and is dropped", table.title(column), reason));
  }

  ColumnPlan plan;
  for (const Column& column : table.columns) plan.push_back({column.name, ColumnUse::ignored, column.is_text()});
  for (const Index column : sorted.rest) plan[column].role = ColumnUse::feature;
  for (Index rank = 0; const Index column : sorted.labels) {
    plan[column].role = ColumnUse::label;
    plan[column].output = rank++;
  }
  for (const Index column : sorted.rest) {
    ColumnUse& use = plan[column];
    if (use.role == ColumnUse::feature && use.is_text) use.categories = categories_of(table, column, notes);
  }
  if (std::ranges::count(plan, ColumnUse::feature, &ColumnUse::role) == 0) {
    refuse(table.name, "no column is left for features; cells are separated by commas, semicolons or tabs");
  }
  return plan;
}

void apply_columns(const ColumnPlan& plan, const DataSource& source, bool labels_wanted, Samples& samples,
                   Notes& notes) {
  const Table& table = *samples.table;
  Sorted sorted = sort_columns(table, source);
  const bool by_name = table.has_header && !std::ranges::all_of(plan, &std::string::empty, &ColumnUse::name);
  if (table.has_header && !by_name && !sorted.labels_settled) {
    sorted.labels = named_as_label(table, sorted.rest);
    std::erase_if(sorted.rest, [&](Index column) { return std::ranges::count(sorted.labels, column) > 0; });
  }
  if (!table.has_header) {
    // An empty column keeps its position, lest the label move up to take its place.
    sorted.rest.insert(sorted.rest.end(), sorted.dropped.begin(), sorted.dropped.end());
    std::ranges::sort(sorted.rest);
  }
  const Indices found = by_name ? match_by_name(plan, table, sorted, notes) : match_by_position(plan, table, sorted);

  std::vector<FeatureColumn> features;
  Indices labels(std::ranges::count(plan, ColumnUse::label, &ColumnUse::role));
  bool labels_are_text = false;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    if (plan[i].role == ColumnUse::feature) features.push_back({found[i], plan[i].categories});
    if (plan[i].role != ColumnUse::label) continue;
    labels[plan[i].output] = found[i];
    labels_are_text |= plan[i].is_text;
  }
  if (sorted.labels_settled || !sorted.labels.empty()) labels = sorted.labels;
  if (std::ranges::count(labels, -1) > 0)
    labels =
        named_as_label(table, those(sorted.rest, [&](Index column) { return std::ranges::count(found, column) == 0; }));

  samples.features = features_from(table, features);
  if (labels_wanted && !labels.empty()) samples.labels = labels_from(table, labels, labels_are_text);
  samples.table.reset();
}

}  // namespace yoke::detail::io
