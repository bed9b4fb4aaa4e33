#include "yoke/data/preprocessing/label_map.hpp"

#include <cmath>

#include <fmt/core.h>

#include "yoke/data/formats/cells.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/label_numbers.hpp"
#include "yoke/data/preprocessing/names.hpp"
#include "yoke/data/preprocessing/shapes.hpp"

namespace yoke::detail::io {
namespace {

std::vector<std::string> numerals(Index count) {
  std::vector<std::string> names(count);
  for (Index k = 0; k < count; ++k) names[k] = std::to_string(k);
  return names;
}

std::vector<double> distinct_numbers(const Labels& labels) {
  std::set<double> distinct;
  visit_dtype(labels.numbers.dtype(), [&]<class T>(T) {
    for (const T label : labels.numbers.as<T>()) {
      if (!std::isnan(static_cast<double>(label))) distinct.insert(static_cast<double>(label));
    }
  });
  return {distinct.begin(), distinct.end()};
}

Index class_count(const ModelSpec& model) {
  return model.task == TargetKind::multilabel && model.outputs == 1 ? 2 : model.outputs;
}

void warn_of_misspellings(const Labels& labels, const std::vector<std::string>& classes, Notes& notes) {
  if (const auto alike = look_alikes(classes); !alike.empty()) {
    notes.warnings.push_back(fmt::format("{}: {} count as different classes", labels.source, listed(alike)));
    return;
  }
  const NameIndex index(classes);
  std::vector<Index> counts(classes.size());
  for (const std::string& word : labels.words) ++counts[*index.find(word)];
  std::vector<std::string> lone;
  for (std::size_t k = 0; k < classes.size(); ++k) {
    if (counts[k] == 1) lone.push_back(classes[k]);
  }
  if (!lone.empty() && labels.words.size() >= 4 * classes.size())
    notes.warnings.push_back(
        fmt::format("{}: only one sample has the class {}; is it misspelt?", labels.source, listed(lone)));
}

/// One name for each of the model's classes, starting with those that were `found`.
std::vector<std::string> padded(std::vector<std::string> found, const Labels& labels, const ModelSpec& model,
                                Notes& notes) {
  const Index count = class_count(model);
  if (std::ssize(found) == count) return found;
  const std::string mismatch =
      fmt::format("has {} classes ({}), but the model has {} outputs", found.size(), listed(found), model.outputs);
  if (std::ssize(found) > count) {
    refuse(labels.source, fmt::format(R"({}; leave "units" out of its last layer to take them from the data{})",
                                      mismatch, labels.numbers ? R"(, or set "loss": "mse" to predict a number)" : ""));
  }
  notes.warnings.push_back(fmt::format("{}: {}", labels.source, mismatch));
  while (std::ssize(found) < count) found.push_back(fmt::format("(unused {})", found.size()));
  return found;
}

LabelMap fit_words(const Labels& labels, const ModelSpec& model, Notes& notes) {
  const std::vector<std::string> found = distinct_names(labels.words);
  if (model.classes.empty()) {
    warn_of_misspellings(labels, found, notes);
    return {padded(found, labels, model, notes), true};
  }
  // Folders called 0, 1, 2 may stand for the classes that the model file names.
  const NameIndex stated(model.classes);
  return {model.classes,
          std::ranges::any_of(found, [&](const std::string& name) { return stated.find(name).has_value(); })};
}

LabelMap fit_numbers(const Labels& labels, const ModelSpec& model, Notes& notes) {
  LabelMap map = stated_label_map(model);
  std::vector<double> found = distinct_numbers(labels);
  const Index count = class_count(model);
  std::vector<std::string> names(found.size());
  std::ranges::transform(found, names.begin(), numeral);
  const NameIndex stated(model.classes);
  const bool are_names =
      std::ranges::all_of(names, [&](const std::string& name) { return stated.find(name).has_value(); });
  if (std::ranges::all_of(found, [&](double label) { return is_index(label, count); })) {
    const auto is_own_index = [&](double label) { return stated.find(numeral(label)) == static_cast<Index>(label); };
    if (are_names && std::ssize(found) < count && !std::ranges::all_of(found, is_own_index)) {
      refuse(labels.source,
             fmt::format("has only the labels {}, which may be the names of the model's classes {} or their "
                         "indices; add samples of the other classes",
                         listed(names), listed(model.classes)));
    }
    if (model.classes.empty())
      std::copy_n(labels.names.begin(), std::min(labels.names.size(), map.classes.size()), map.classes.begin());
    return map;
  }
  if (are_names) return {model.classes, true};
  // Labels that count from 1 keep their places even if some are absent.
  if (found.front() >= 1 && found.back() == static_cast<double>(count) && std::ranges::all_of(found, is_whole)) {
    found.resize(count), names.resize(count);
    for (Index k = 0; k < count; ++k) names[k] = numeral(found[k] = static_cast<double>(k + 1));
  }
  const bool has_names = std::ssize(model.classes) == count;
  if (has_names && std::ssize(found) != count) {
    refuse(labels.source, fmt::format("has the labels {}, which are not the model's classes {}", listed(names),
                                      listed(model.classes)));
  }
  notes.remarks.push_back(fmt::format("the labels {} become outputs 0 to {}", listed(names), found.size() - 1));
  return {has_names ? model.classes : padded(names, labels, model, notes), false, found};
}

LabelMap fit_classes(const Labels& labels, const ModelSpec& model, Notes& notes) {
  LabelMap map = stated_label_map(model);
  if (model.task == TargetKind::regress || model.output.rank() > 0) return map;
  if (!labels.numbers) return fit_words(labels, model, notes);
  if (width_of(labels) == 1 && (model.task == TargetKind::classify || model.outputs > 1))
    return fit_numbers(labels, model, notes);
  if (width_of(labels) == 1) {
    // One output takes a share from 0 to 1, or either of two other numbers.
    const std::vector<double> found = distinct_numbers(labels);
    if (found.size() == 2 && (found[0] < 0 || found[1] > 1)) return fit_numbers(labels, model, notes);
  }
  if (model.classes.empty() && std::ssize(labels.columns) == model.outputs) map.classes = labels.columns;
  return map;
}

}  // namespace

const std::vector<std::string>& columns_of(const LabelMap& map, const ModelSpec& model) {
  return map.columns.empty() && model.classes.empty() ? map.classes : map.columns;
}

LabelMap stated_label_map(const ModelSpec& model) {
  if (model.task == TargetKind::regress || model.outputs == 0) return {};
  if (model.classes.empty()) return {numerals(model.outputs)};
  const Index count = std::ssize(model.classes);
  if (count != model.outputs && count != class_count(model))
    refuse("model file", fmt::format("\"classes\" has {} names, but the model has {} outputs", count, model.outputs));
  if (std::ssize(std::set(model.classes.begin(), model.classes.end())) < count)
    refuse("model file", "\"classes\" has a name twice");
  return {model.classes};
}

LabelMap fit_label_map(const Labels& labels, const ModelSpec& model, Notes& notes) {
  LabelMap map = fit_classes(labels, model, notes);
  map.columns = if_distinct(are_same_columns(map.classes, labels.columns) ? map.classes : labels.columns);
  return map;
}

std::vector<Index> labelled_rows(const Labels& labels, std::span<const std::string> classes) {
  std::vector<Index> rows = indices(labels.size());
  // A NaN among an array's many targets is padding or damage, and a folder may be called NA.
  const bool has_many = labels.numbers && (labels.numbers.shape().rank() != 2 || width_of(labels) > 1);
  if (labels.are_folders || (has_many && labels.lines.empty())) return rows;
  const Index width = width_of(labels);
  std::erase_if(rows, [&](Index n) {
    if (!labels.numbers) return is_gap(labels.words[n]) && std::ranges::count(classes, labels.words[n]) == 0;
    return std::ranges::any_of(labels.numbers.as<double>().subspan(n * width, width),
                               [](double label) { return std::isnan(label); });
  });
  return rows;
}

void drop_unlabelled(Samples& samples, std::span<const std::string> classes, Notes& notes) {
  const Labels& labels = samples.labels;
  const std::vector<Index> rows = labelled_rows(labels, classes);
  const Index dropped = labels.size() - std::ssize(rows);
  if (dropped == 0) return;
  if (rows.empty()) refuse(labels.source, "has no labels: every one is missing");
  notes.remarks.push_back(fmt::format("{}: {} without a label left out", labels.source, count_of(dropped, "row")));
  samples.keep(rows);
}

std::optional<Index> implied_classes(const Labels& labels) {
  if (!labels) return {};
  if (!labels.numbers) return distinct_names(labels.words).size();
  if (width_of(labels) > 1) {
    if (labels.numbers.shape().rank() > 2) return {};
    for (Index n = 0; n < labels.size(); ++n) {
      if (!hot_position(labels.numbers.rows(n, 1).as<double>())) return {};
    }
    return width_of(labels);
  }
  const std::vector<double> found = distinct_numbers(labels);
  const Index count = std::ssize(found);
  if (found.empty() || !std::ranges::all_of(found, is_whole)) return {};
  // Labels from 0 on are indices even if a few are absent.
  if ((found[0] == 0 || !labels.names.empty()) && found[0] >= 0 &&
      found.back() < 2.0 * std::max<Index>(count, std::ssize(labels.names)))
    return std::max(static_cast<Index>(found.back()) + 1, std::ssize(labels.names));
  // Many whole numbers that are far apart, such as prices, are quantities.
  const bool are_sparse = found.back() - found[0] > std::max(1000.0, 2.0 * count);
  return are_sparse && (count > 100 || count * 2 > labels.size()) ? std::nullopt : std::optional(count);
}

void fit_outputs(const Labels& labels, ModelSpec& model) {
  const Shape target = labels.numbers ? labels.numbers.shape().sample() : Shape{};
  const std::optional<Index> classes = model.classes.empty() ? implied_classes(labels) : std::ssize(model.classes);
  const bool classifies = model.task == TargetKind::classify;
  if (classifies && target.size() > 1 && !implied_classes(labels)) {  // a class for each pixel or step
    const std::vector<double> found = distinct_numbers(labels);
    if (model.outputs == 0)
      model.outputs = classes.value_or(found.empty() ? 1 : static_cast<Index>(std::clamp(found.back(), 0.0, 1e6)) + 1);
    const Shape positions = squeezed(target);
    model.output = positions.rank() == 2 ? positions.batched(model.outputs) : Shape{positions.size(), model.outputs};
  } else if (!classifies && squeezed(target).rank() > 1) {
    model.output = looks_channels_last(target)                     ? as_planes(target)
                   : target.rank() == 2 && model.input.rank() == 3 ? target.batched(1)
                                                                   : target;
    model.outputs = model.output.rank() == 3 ? model.output[0] : model.output.back();
  } else if (model.outputs == 0 && classifies) {
    if (!classes) refuse(labels.source, R"(its labels are values, not classes; set "loss": "mse" to predict a number)");
    model.outputs = *classes;
  } else if (model.outputs == 0) {
    model.outputs =
        model.task == TargetKind::multilabel && target.size() == 1 && classes > 2 ? *classes : target.size();
  }
  if (model.output.rank() == 2 && model.input[0] == any_steps) model.output[0] = any_steps;
}

}  // namespace yoke::detail::io
