#include "yoke/data/preprocessing/label_map.hpp"

#include <cmath>
#include <set>
#include <unordered_map>

#include <fmt/core.h>

#include "yoke/data/formats/text.hpp"

namespace yoke::detail::io {
namespace {

Index width_of(const Labels& labels) { return labels.numbers ? labels.numbers.shape()[1] : 1; }

bool is_whole(double value) { return value >= 0 && value < 1e15 && value == std::floor(value); }

std::vector<std::string> numerals(Index first, Index count) {
  std::vector<std::string> names(count);
  for (Index k = 0; k < count; ++k) names[k] = std::to_string(first + k);
  return names;
}

std::vector<std::string> distinct_words(const Labels& labels) {
  const std::set<std::string> distinct(labels.words.begin(), labels.words.end());
  return {distinct.begin(), distinct.end()};
}

/// The position of the 1 in a row that is otherwise zero.
std::optional<Index> hot_position(std::span<const double> row) {
  if (std::ranges::count(row, 1) != 1 || std::ranges::count(row, 0) != std::ssize(row) - 1) return {};
  return std::ranges::find(row, 1) - row.begin();
}

/// Whether each label is one class, as opposed to a value for every output.
bool are_classes(const Labels& labels, const ModelSpec& model) {
  if (model.task != TargetKind::multilabel) return model.task == TargetKind::classify;
  return !labels.numbers || (width_of(labels) == 1 && model.outputs > 1);
}

Index class_count(const ModelSpec& model) {
  return model.task == TargetKind::multilabel && model.outputs == 1 ? 2 : model.outputs;
}

/// Finds the output for one label.
class ClassFinder {
 public:
  ClassFinder(const Labels& labels, const LabelMap& map) : labels_(labels), map_(map) {
    for (Index k = 0; const std::string& name : map.classes) {
      index_of_.emplace(name, k++);
      has_numerals_ |= parse_cell(name).kind == ParsedCell::number;
    }
  }

  Index operator()(Index n) const {
    if (!labels_.numbers) {
      const ParsedCell cell = parse_cell(labels_.words[n]);
      const bool is_number = !map_.by_name && cell.kind == ParsedCell::number && !index_of_.contains(labels_.words[n]);
      return is_number ? numbered(n, cell.value) : named(n, labels_.words[n]);
    }
    const std::span<const double> row = labels_.numbers.rows(n, 1).as<double>();
    if (row.size() > 1) {
      const auto position = hot_position(row);
      if (position && row.size() == map_.classes.size()) return *position;
      refuse(labels_.place(n),
             fmt::format("a label of {} values is neither one class nor one-hot over the model's {} outputs",
                         row.size(), map_.classes.size()));
    }
    if (map_.by_name && is_whole(row[0]) && row[0] < labels_.names.size()) return named(n, labels_.names[row[0]]);
    if (map_.by_name && has_numerals_) return named(n, fmt::format("{}", row[0]));
    return numbered(n, row[0]);
  }

 private:
  Index named(Index n, const std::string& name) const {
    if (const auto found = index_of_.find(name); found != index_of_.end()) return found->second;
    refuse(labels_.lines.empty() ? labels_.source : labels_.place(n),
           fmt::format("unknown class {}; the model's classes are {}", in_quotes(name), listed(map_.classes)));
  }

  Index numbered(Index n, double label) const {
    if (!is_whole(label))
      refuse(labels_.place(n), fmt::format("label {} is not a class: a whole number from 0, or text", label));
    const Index last = map_.first + std::ssize(map_.classes) - 1;
    if (label < map_.first || label > last) {
      refuse(labels_.place(n), fmt::format("unknown class {}; the model's {} outputs stand for labels {} to {}", label,
                                           map_.classes.size(), map_.first, last));
    }
    return static_cast<Index>(label) - map_.first;
  }

  const Labels& labels_;
  const LabelMap& map_;
  std::unordered_map<std::string, Index> index_of_;
  bool has_numerals_ = false;
};

Array value_targets(const Labels& labels, const ModelSpec& model) {
  constexpr std::string_view hint = R"(; for classes, set "task": "classify" in the model file)";
  if (!labels.numbers)
    refuse(labels.place(0), fmt::format("the target {} is not a number{}", in_quotes(labels.words[0]), hint));
  if (width_of(labels) != model.outputs) {
    refuse(labels.source, fmt::format("has {} targets per sample, but the model has {} outputs{}", width_of(labels),
                                      model.outputs, width_of(labels) == 1 ? hint : ""));
  }
  const bool are_flags = model.task == TargetKind::multilabel;
  for (Index i = 0; const double value : labels.numbers.as<double>()) {
    if (!std::isfinite(value) || (are_flags && (value < 0 || value > 1))) {
      refuse(labels.place(i / model.outputs),
             fmt::format("the target {} is not {}", value, are_flags ? "from 0 to 1" : "finite"));
    }
    ++i;
  }
  return labels.numbers;
}

void warn_of_misspellings(const Labels& labels, const std::vector<std::string>& classes, Notes& notes) {
  if (const auto alike = look_alikes(classes); !alike.empty()) {
    notes.warnings.push_back(fmt::format("{}: {} count as different classes", labels.source, listed(alike)));
    return;
  }
  std::unordered_map<std::string_view, Index> counts;
  for (const std::string& word : labels.words) ++counts[word];
  std::vector<std::string> lone = classes;
  std::erase_if(lone, [&](const std::string& name) { return counts[name] > 1; });
  if (!lone.empty() && labels.words.size() >= 4 * classes.size()) {
    notes.warnings.push_back(
        fmt::format("{}: only one sample has the class {}; is it misspelt?", labels.source, listed(lone)));
  }
}

LabelMap fit_text(const Labels& labels, const ModelSpec& model, Notes& notes) {
  LabelMap map{.classes = distinct_words(labels), .by_name = true};
  const Index count = class_count(model);
  if (!model.classes.empty()) {
    // Folders called 0, 1, 2 may stand for the classes that the model file names.
    map.by_name = std::ranges::find_first_of(map.classes, model.classes) != map.classes.end();
    map.classes = model.classes;
    return map;
  }
  warn_of_misspellings(labels, map.classes, notes);
  if (std::ssize(map.classes) == count) return map;
  const std::string mismatch = fmt::format("has {} classes ({}), but the model has {} outputs", map.classes.size(),
                                           listed(map.classes), model.outputs);
  if (std::ssize(map.classes) > count) refuse(labels.source, mismatch);
  notes.warnings.push_back(fmt::format("{}: {}", labels.source, mismatch));
  while (std::ssize(map.classes) < count) map.classes.push_back(fmt::format("(unused {})", map.classes.size()));
  return map;
}

}  // namespace

LabelMap stated_label_map(const ModelSpec& model) {
  if (model.task == TargetKind::regress) return {};
  if (model.classes.empty()) return {numerals(0, model.outputs)};
  const Index count = model.classes.size();
  if (count != model.outputs && count != class_count(model)) {
    refuse("model file", fmt::format("\"classes\" has {} names, but the model has {} outputs", count, model.outputs));
  }
  if (std::ssize(std::set(model.classes.begin(), model.classes.end())) < count) {
    refuse("model file", "\"classes\" has a name twice");
  }
  return {model.classes};
}

LabelMap fit_label_map(const Labels& labels, const ModelSpec& model, Notes& notes) {
  LabelMap map = stated_label_map(model);
  if (model.task == TargetKind::regress) return map;
  if (!labels.numbers) return fit_text(labels, model, notes);
  if (!are_classes(labels, model) || width_of(labels) > 1) {
    if (model.classes.empty() && std::ssize(labels.columns) == model.outputs) map.classes = labels.columns;
    return map;
  }
  const auto [least, most] = std::ranges::minmax(labels.numbers.as<double>());
  if (least >= 1 && most == model.outputs) {
    map.first = 1;
    notes.remarks.push_back(fmt::format("labels 1 to {} become outputs 0 to {}", most, most - 1));
  }
  if (model.classes.empty()) {
    map.classes = numerals(map.first, model.outputs);
    std::copy_n(labels.names.begin(), std::min(labels.names.size(), map.classes.size()), map.classes.begin());
  }
  return map;
}

Array targets_from(const Labels& labels, const LabelMap& map, const ModelSpec& model) {
  if (!are_classes(labels, model)) return value_targets(labels, model);
  const ClassFinder find(labels, map);
  const Index count = labels.size();
  if (model.task == TargetKind::classify) {
    Array targets(DType::i32, {count});
    for (Index n = 0; n < count; ++n) targets.as<std::int32_t>()[n] = find(n);
    return targets;
  }
  Array flags(DType::f64, {count, model.outputs});
  for (Index n = 0; n < count; ++n) {
    const std::span<double> row = flags.rows(n, 1).as<double>();
    if (model.outputs == 1) {
      row[0] = find(n);
    } else {
      row[find(n)] = 1;
    }
  }
  return flags;
}

std::optional<Index> implied_classes(const Labels& labels) {
  if (!labels) return {};
  if (!labels.numbers) return distinct_words(labels).size();
  if (width_of(labels) > 1) {
    for (Index n = 0; n < labels.size(); ++n) {
      if (!hot_position(labels.numbers.rows(n, 1).as<double>())) return {};
    }
    return width_of(labels);
  }
  const std::span<const double> values = labels.numbers.as<double>();
  if (!std::ranges::all_of(values, is_whole)) return {};
  // Whole numbers that are large and far apart, such as prices, are quantities.
  const std::set<double> distinct(values.begin(), values.end());
  const auto count = static_cast<Index>(*distinct.rbegin()) + 1;
  if (count > std::max<Index>(1000, 2 * distinct.size())) return {};
  return std::max<Index>(count, labels.names.size());
}

}  // namespace yoke::detail::io
