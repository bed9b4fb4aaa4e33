#include "yoke/data/preprocessing/targets.hpp"

#include <map>

#include "yoke/data/formats/cells.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/label_numbers.hpp"
#include "yoke/data/preprocessing/names.hpp"
#include "yoke/data/preprocessing/shapes.hpp"

namespace yoke::detail::io {
namespace {

/// [N, width] in f64.
Array flat(const Labels& labels) {
  return labels.numbers.converted(DType::f64).reshaped({labels.size(), width_of(labels)});
}

/// The same, with the columns in the order of `wanted` if they have those names.
Array in_output_order(const Labels& labels, const std::vector<std::string>& wanted) {
  Array given = flat(labels);
  if (wanted.size() < 2 || labels.columns == wanted || !are_same_columns(wanted, labels.columns)) return given;
  const std::vector<Index> from = positions_of(wanted, labels.columns);
  const Array ordered(DType::f64, given.shape());
  const Index width = std::ssize(wanted);
  for (Index k = 0; k < width; ++k) {
    for (Index n = 0; n < labels.size(); ++n)
      ordered.as<double>()[n * width + k] = given.as<double>()[n * width + from[k]];
  }
  return ordered;
}

/// Finds the output for one label.
class ClassFinder {
 public:
  ClassFinder(const Labels& labels, const LabelMap& map, const ModelSpec& model)
      : labels_(labels),
        map_(map),
        names_(map.classes),
        rows_(labels.numbers ? in_output_order(labels, columns_of(map, model)) : Array()) {
    for (Index k = 0; const double label : map.numbers) outputs_.emplace(label, k++);
    has_numerals_ =
        std::ranges::any_of(map.classes, [](const std::string& name) { return read_plain_number(name).has_value(); });
  }

  Index operator()(Index n) const {
    if (!rows_) {
      const std::string& word = labels_.words[n];
      const auto number = read_plain_number(word);
      const auto named = number && !map_.by_name ? std::nullopt : names_.find(word);
      return named ? *named : number ? numbered(n, *number) : unknown(n, word);
    }
    const std::span<const double> row = rows_.as<double>().subspan(n * rows_.shape()[1], rows_.shape()[1]);
    if (row.size() == 1) return numbered(n, row[0]);
    const auto position = hot_position(row);
    if (position && row.size() == map_.classes.size()) return *position;
    refuse(labels_.place(n),
           fmt::format("a label of {} values is neither one class nor one-hot over the model's {} outputs", row.size(),
                       map_.classes.size()));
  }

 private:
  Index numbered(Index n, double label) const {
    const bool has_name = is_index(label, std::ssize(labels_.names));
    if (map_.by_name && (has_name || has_numerals_)) {
      const std::string name = has_name ? labels_.names[static_cast<Index>(label)] : numeral(label);
      return names_.find(name) ? *names_.find(name) : unknown(n, name);
    }
    if (outputs_.empty() && is_index(label, std::ssize(map_.classes))) return static_cast<Index>(label);
    return outputs_.contains(label) ? outputs_.at(label) : unknown(n, numeral(label));
  }

  [[noreturn]] Index unknown(Index n, const std::string& name) const {
    refuse(labels_.are_folders ? labels_.source : labels_.place(n),
           fmt::format("unknown class {}; the model's classes are {}", in_quotes(name), listed(map_.classes)));
  }

  const Labels& labels_;
  const LabelMap& map_;
  NameIndex names_;
  Array rows_;
  std::map<double, Index> outputs_;
  bool has_numerals_ = false;
};

Array class_targets(const Labels& labels, const LabelMap& map, const ModelSpec& model) {
  const ClassFinder find(labels, map, model);
  const Index count = labels.size();
  Array targets =
      model.task == TargetKind::classify ? Array(DType::i32, {count}) : Array(DType::f64, {count, model.outputs});
  for (Index n = 0; n < count; ++n) {
    if (model.task == TargetKind::classify) {
      targets.as<std::int32_t>()[n] = static_cast<std::int32_t>(find(n));
    } else if (model.outputs == 1) {
      targets.as<double>()[n] = static_cast<double>(find(n));
    } else {
      targets.as<double>()[n * model.outputs + find(n)] = 1;
    }
  }
  return targets;
}

/// Refuses a value that the model's loss does not take. Those beside the padding of a sequence become zeros.
Array checked(const Array& targets, const Samples& samples, const ModelSpec& model) {
  const Index size = targets.shape().sample().size();
  const bool has_steps = samples.lengths && model.output.rank() == 2;
  visit_dtype(targets.dtype(), [&]<class T>(T) {
    const std::span<T> values = targets.as<T>();
    for (Index i = 0; i < std::ssize(values); ++i) {
      if (has_steps && i % size >= samples.lengths.as<std::int32_t>()[i / size] * (size / targets.shape()[1]))
        values[i] = T{};
      const auto value = static_cast<double>(values[i]);
      if (model.task == TargetKind::classify && !is_index(value, model.outputs))
        refuse(samples.labels.place(i / size),
               fmt::format("the class {} is not a whole number from 0 to {}", value, model.outputs - 1));
      if (model.task == TargetKind::multilabel && !(value >= 0 && value <= 1))
        refuse(samples.labels.place(i / size), fmt::format("the target {} is not from 0 to 1", value));
      if (!std::isfinite(value))
        refuse(samples.labels.place(i / size), fmt::format("the target {} is not finite", value));
    }
  });
  return targets;
}

/// Targets for each pixel or step. Only f64 values stay that wide, as they are as many as the features.
Array shaped_targets(const Samples& samples, const ModelSpec& model) {
  const Labels& labels = samples.labels;
  const bool classifies = model.task == TargetKind::classify;
  const Shape wanted =
      with_steps(classifies ? positions_of(model.output) : model.output, labels.numbers.shape().sample());
  const Array targets = fit_shape(labels.numbers, wanted, std::nullopt);
  if (!targets) {
    refuse(labels.source,
           fmt::format("targets of shape {} do not fit the model's output {}, which takes {}",
                       to_string(labels.numbers.shape().sample()), to_string(model.output), to_string(wanted)));
  }
  return checked(targets, samples, model)
      .converted(classifies                      ? DType::i32
                 : targets.dtype() == DType::f64 ? DType::f64
                                                 : DType::f32);
}

}  // namespace

Array targets_from(const Samples& samples, const LabelMap& map, const ModelSpec& model) {
  const Labels& labels = samples.labels;
  const bool is_one_class =
      !labels.numbers || (width_of(labels) == 1 && (model.outputs > 1 || map.by_name || !map.numbers.empty()));
  if (model.output.rank() == 0 &&
      (model.task == TargetKind::classify || (model.task == TargetKind::multilabel && is_one_class)))
    return class_targets(labels, map, model);

  constexpr std::string_view hint = R"(; for classes, set "task": "classify" in the model file)";
  if (!labels.numbers) {
    const auto word = std::ranges::find_if_not(labels.words, is_amount);
    const Index n = word == labels.words.end() ? 0 : word - labels.words.begin();
    refuse(labels.place(n), fmt::format("the target {} is not a number{}", in_quotes(labels.words[n]), hint));
  }
  if (model.output.rank() > 0) return shaped_targets(samples, model);
  if (width_of(labels) != model.outputs) {
    refuse(labels.source, fmt::format("has {} targets per sample, but the model has {} outputs{}", width_of(labels),
                                      model.outputs, width_of(labels) == 1 ? hint : ""));
  }
  return checked(in_output_order(labels, columns_of(map, model)), samples, model);
}

}  // namespace yoke::detail::io
