#include "yoke/data/preprocessing/table_features.hpp"

#include <cmath>
#include <unordered_map>

#include <fmt/core.h>

#include "yoke/data/formats/csv.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/names.hpp"

namespace yoke::detail::io {
namespace {

using Indices = std::vector<Index>;
using enum ColumnUse::Role;

constexpr Index absent = -1;

Indices without(Indices columns, const Indices& others) {
  const std::set<Index> taken(others.begin(), others.end());
  std::erase_if(columns, [&](Index column) { return taken.contains(column); });
  return columns;
}

/// For each entry of a plan, the one of `columns` that holds it. Columns that share a name are matched in their order.
Indices match_by_name(const ColumnPlan& plan, const Table& table, const Indices& columns) {
  Indices found(plan.size(), absent);
  for (const auto form : {composed, folded}) {
    std::unordered_map<std::string, Indices> by_name;
    for (const Index column : without(columns, found)) by_name[form(table.columns[column].name)].push_back(column);
    for (std::size_t i = 0; i < plan.size(); ++i) {
      Indices& namesakes = by_name[form(plan[i].name)];
      if (found[i] != absent || namesakes.empty()) continue;
      found[i] = namesakes.front();
      namesakes.erase(namesakes.begin());
    }
  }
  std::vector<std::string> missing, names(table.width());
  for (std::size_t i = 0; i < plan.size(); ++i) {
    if (found[i] == absent && plan[i].role == feature) missing.push_back(plan[i].name);
  }
  if (missing.empty()) return found;
  std::ranges::transform(table.columns, names.begin(), &Column::name);
  refuse(table.name,
         fmt::format("lacks columns that the model was trained with: {}; it has {}", listed(missing), listed(names)));
}

/// `columns` are those that no option has set aside.
Indices match_by_position(const ColumnPlan& plan, const Table& table, const Indices& columns, bool has_labels_aside) {
  const auto fill = [&](const Indices& places, std::initializer_list<ColumnUse::Role> roles) -> Indices {
    const auto is_present = [&](const ColumnUse& use) { return std::ranges::count(roles, use.role) > 0; };
    if (std::ranges::count_if(plan, is_present) != std::ssize(places)) return {};
    Indices found;
    for (Index next = 0; const ColumnUse& use : plan) found.push_back(is_present(use) ? places[next++] : absent);
    return found;
  };
  const Indices all = indices(table.width());
  Indices found = fill(columns, {feature});
  if (found.empty() && !has_labels_aside) {
    found = fill(all, {feature, label, ignored});
    if (found.empty()) found = fill(columns, {feature, label});
    if (!found.empty() && found == fill(all, {feature, label}) && !fill(all, {feature, ignored}).empty()) {
      refuse(table.name,
             "has no header, so its extra columns may be labels or ignored ones; say which with "
             "--label-column or --ignore-columns");
    }
  }
  if (found.empty()) found = fill(has_labels_aside ? columns : all, {feature, ignored});
  if (!found.empty()) return found;
  refuse(table.name, fmt::format("has {} columns, but the training table had {}, of which {} were features",
                                 table.width(), plan.size(), std::ranges::count(plan, feature, &ColumnUse::role)));
}

/// Where a table has the columns of a plan.
struct Match {
  Indices features, labels;

  Match(const ColumnPlan& plan, const Table& table, const DataSource& source, bool has_labels, Notes& notes) {
    if (source.labels.empty()) labels = chosen_labels(table, source);
    bool is_settled = has_labels || !source.label_columns.empty();
    Indices rest = without(without(indices(table.width()), labels),
                           find_columns(table, source.ignore_columns, "--ignore-columns"));
    const bool by_name = table.has_header && !std::ranges::all_of(plan, &std::string::empty, &ColumnUse::name);
    if (table.has_header && !by_name) {
      std::erase_if(rest, [&](Index column) {
        return is_id(table, column) || (table.columns[column].name.empty() && is_empty(table, column));
      });
      if (!is_settled) rest = without(rest, labels = named_as_label(table, rest));
      is_settled |= !labels.empty();
    }
    const Indices found =
        by_name ? match_by_name(plan, table, rest) : match_by_position(plan, table, rest, !labels.empty());

    if (!is_settled) labels.resize(std::ranges::count(plan, label, &ColumnUse::role));
    for (std::size_t i = 0; i < plan.size(); ++i) {
      if (plan[i].role == feature) features.push_back(found[i]);
      if (plan[i].role == label && !is_settled) labels[plan[i].output] = found[i];
    }
    if (std::ranges::count(labels, absent) > 0) labels = named_as_label(table, without(rest, found));
    if (const Indices unknown = without(without(rest, found), labels); by_name && !unknown.empty())
      notes.remarks.push_back(
          fmt::format("{}: not in the training table, and left out: {}", table.name, table.titles(unknown)));
  }
};

/// Replaces each cell by the index of its category, or by their number if training did not see it.
void encode(Table& table, Index index, const std::vector<std::string>& categories, Notes& notes) {
  const NameIndex names(categories);
  Column& column = table.columns[index];
  Column codes(column.name);
  codes.reserve(column.size());
  std::set<std::string> unseen;
  Index count = 0;
  for (Index row = 0; row < column.size(); ++row) {
    std::optional<Index> code = column.is_gap(row) ? names.find("") : std::nullopt;
    if (!code) code = names.find(column.cell(row));
    if (!code) unseen.emplace(column.cell(row)), ++count;
    codes.add_number(static_cast<double>(code.value_or(std::ssize(categories))));
  }
  column = std::move(codes);
  if (count == 0) return;
  notes.warnings.push_back(fmt::format("{}, {}: in {}, a category that training did not see counts as none of them: {}",
                                       table.name, table.title(index), count_of(count, "row"),
                                       listed(std::vector(unseen.begin(), unseen.end()))));
}

/// Turns columns into rows. The columns give up their memory as they go, so the values are never held twice.
template <class T>
Array take_rows(Table& table, const Indices& columns) {
  const Index width = std::ssize(columns);
  require_memory(table.name, static_cast<double>(table.rows()) * width * sizeof(T));
  Array array(dtype_of<T>, {table.rows(), width});
  // A block of rows at a time, so that the writes of one column are still in cache for the next.
  constexpr Index block = 64, between_releases = 128 * block;
  for (Index first = 0; first < table.rows(); first += block) {
    const Index last = std::min(first + block, table.rows());
    for (T* out = array.as<T>().data(); const Index index : columns) {
      Column& column = table.columns[index];
      for (Index row = first; row < last; ++row) out[row * width] = static_cast<T>(column.number(row));
      if (last % between_releases == 0) column.release(last);
      ++out;
    }
  }
  return array;
}

/// A named id outranks a row index.
std::optional<Index> find_id(const Table& table, const Indices& columns) {
  std::optional<Index> found;
  for (const Index column : columns) {
    if ((!found || table.columns[*found].name.empty()) &&
        (is_named_as_id(table.columns[column].name) || is_id(table, column)))
      found = column;
  }
  return found;
}

}  // namespace

std::vector<const ColumnUse*> TableSchema::features() const {
  std::vector<const ColumnUse*> uses;
  for (const ColumnUse& use : columns) {
    if (use.role == feature) uses.push_back(&use);
  }
  return uses;
}

std::vector<std::string> TableSchema::label_names() const {
  std::vector<std::string> names(std::ranges::count(columns, label, &ColumnUse::role));
  for (const ColumnUse& use : columns) {
    if (use.role == label) names[use.output] = use.name;
  }
  return names;
}

void TableSchema::order_labels(std::span<const std::string> names) {
  const std::vector<Index> outputs = positions_of(label_names(), names);
  for (ColumnUse& use : columns) {
    if (use.role == label && !outputs.empty() && outputs.size() == names.size()) use.output = outputs[use.output];
  }
}

bool TableSchema::is_category(const std::string& cell) const {
  const std::string word = composed(cell);
  return !word.empty() && std::ranges::count(columns, word, &ColumnUse::name) == 0 &&
         std::ranges::any_of(columns,
                             [&](const ColumnUse& use) { return std::ranges::binary_search(use.categories, word); });
}

TableSchema convert_table(const TableSchema& schema, const Request& request, Samples& samples, Notes& notes) {
  Table& table = *samples.table;
  const Match match(schema.columns, table, request.source, static_cast<bool>(samples.labels), notes);
  const std::vector<const ColumnUse*> uses = schema.features();
  if (const auto id = request.purpose == Purpose::prediction
                          ? find_id(table, without(indices(table.width()), match.features))
                          : std::nullopt) {
    samples.ids = cells_of(table, *id);
    samples.id_column = table.columns[*id].name;
  }

  Indices by_type[3];
  const auto of_type = [&](ColumnType type) -> Indices& { return by_type[static_cast<int>(type)]; };
  for (std::size_t i = 0; i < uses.size(); ++i) of_type(uses[i]->type).push_back(match.features[i]);
  const bool reads_labels = request.purpose != Purpose::prediction && !match.labels.empty();
  for (const Index column : match.labels) {
    // The labels' numbers may show the features' decimal mark.
    if (reads_labels && !request.labels_are_names && type_of(table.columns[column]) == ColumnType::number)
      of_type(ColumnType::number).push_back(column);
  }
  TableSchema updated{schema.columns, convert_to_numbers(table, of_type(ColumnType::number), of_type(ColumnType::date),
                                                         request.source, schema.conventions)};
  if (reads_labels)
    samples.labels = labels_from(table, match.labels, request.labels_are_names, request.source, updated.conventions);

  read_as_text(table, of_type(ColumnType::category));
  for (std::size_t i = 0; i < uses.size(); ++i) {
    const Index column = match.features[i];
    if (uses[i]->type == ColumnType::category) encode(table, column, uses[i]->categories, notes);
    for (Index row = 0; !uses[i]->fill && !table.columns[column].holds_bytes() && row < table.rows(); ++row) {
      if (table.columns[column].is_gap(row))
        refuse(table.place(row, column), "the value is missing, and the model does not store one to fill in");
    }
  }
  const bool bytes =
      std::ranges::all_of(match.features, [&](Index column) { return table.columns[column].holds_bytes(); });
  samples.features = bytes ? take_rows<std::uint8_t>(table, match.features) : take_rows<double>(table, match.features);
  samples.table.reset();

  // Fine-tuning may be for other labels than the first training was.
  const std::vector<std::string> before = schema.label_names(), &now = samples.labels.columns;
  if (reads_labels && !now.empty() && !are_same_columns(before, now) && std::ranges::count(before, "") == 0) {
    std::erase_if(updated.columns,
                  [&](const ColumnUse& use) { return use.role == label || std::ranges::count(now, use.name) > 0; });
    for (Index output = 0; const std::string& name : now)
      updated.columns.push_back({.name = name, .role = label, .output = output++});
  }
  return updated;
}

TableSchema fit_table(const Request& request, Samples& samples, Notes& notes) {
  const ModelSpec& model = request.model;
  const LabelSearch search{static_cast<bool>(samples.labels), model.task == TargetKind::classify, model.outputs};
  TableSchema schema{plan_columns(*samples.table, request.source, search, notes)};
  for (ColumnUse& use : schema.columns) {
    if (use.role == feature && use.type != ColumnType::category) use.fill = 0;  // until the training rows are known
  }
  return convert_table(schema, request, samples, notes);
}

void fit_fills(TableSchema& schema, const Array& features) {
  const Index width = features.shape()[1];
  std::vector<double> sums(width), counts(width);
  visit_dtype(features.dtype(), [&]<class T>(T) {
    for (std::span<const T> rest = features.as<T>(); !rest.empty(); rest = rest.subspan(width)) {
#pragma omp simd
      for (Index i = 0; i < width; ++i) {
        const auto value = static_cast<double>(rest[i]);
        sums[i] += std::isnan(value) ? 0 : value;
        counts[i] += std::isnan(value) ? 0 : 1;
      }
    }
  });
  for (Index i = 0; ColumnUse & use : schema.columns) {
    if (use.role != feature) continue;
    if (use.fill) use.fill = sums[i] / std::max(counts[i], 1.0);
    ++i;
  }
}

void fill_gaps(const TableSchema& schema, const Samples& samples, Notes& notes) {
  if (samples.features.dtype() != DType::f64) return;
  const std::vector<const ColumnUse*> uses = schema.features();
  std::vector<Index> counts(uses.size());
  for (std::span<double> rest = samples.features.as<double>(); !rest.empty(); rest = rest.subspan(uses.size())) {
    for (std::size_t i = 0; i < uses.size(); ++i) {
      if (std::isnan(rest[i])) rest[i] = *uses[i]->fill, ++counts[i];
    }
  }
  std::vector<std::string> names;
  Index total = 0;
  for (std::size_t i = 0; i < uses.size(); ++i) {
    if (counts[i] > 0)
      names.push_back(uses[i]->name.empty() ? fmt::format("column {}", uses[i] - schema.columns.data())
                                            : uses[i]->name);
    total += counts[i];
  }
  if (total > 0) {
    notes.remarks.push_back(fmt::format("{}: {} filled with the training rows' mean, in {}", samples.name,
                                        count_of(total, "missing value"), listed(names)));
  }
}

void require_variation(const TableSchema& schema, const Samples& samples) {
  const Index width = samples.features.shape()[1];
  const bool varies = visit_dtype(samples.features.dtype(), [&]<class T>(T) {
    const std::span<T> values = samples.features.as<T>();
    std::vector<double> first(width, NAN);
    for (Index i = 0; i < std::ssize(values); ++i) {
      const auto value = static_cast<double>(values[i]);
      if (std::isnan(first[i % width])) first[i % width] = value;
      if (!std::isnan(value) && value != first[i % width]) return true;
    }
    return samples.size() == 1;
  });
  if (!varies) {
    refuse(samples.name, fmt::format("no feature varies, so nothing can be learnt: {}. --keep-columns keeps a dropped "
                                     "column, and --separator splits the cells at another character",
                                     describe_widths(schema.columns)));
  }
}

}  // namespace yoke::detail::io
