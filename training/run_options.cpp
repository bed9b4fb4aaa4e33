#include "yoke/training/run_options.hpp"

#include <cmath>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/spellings.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

/// A switch that is named for its absence.
struct Negated {
  bool& value;
};

/// A count that may be zero.
struct FromZero {
  Index& value;
};

/// A fraction of the training samples, or the path of others.
struct Validation {
  LoadOptions& load;
};

/// The patterns of the groups that are frozen, or of those that are spared. The spared ones come first.
struct Patterns {
  std::vector<ParameterGroup>& groups;
  bool frozen;
};

/// Calls `visit(flag, member)` for each option.
template <class Visit>
void for_each_option(RunOptions& options, const Visit& visit) {
  auto& [source, load, precision, train, init, choice] = options;
  Patterns spared{train.groups, false}, frozen{train.groups, true};
  Negated no_shuffle{train.shuffle};
  Validation validation{load};
  FromZero warmup{train.warmup};
  visit("data", source.path);
  visit("labels", source.labels);
  visit("test", load.test);
  visit("test-labels", load.test_labels);
  visit("split", source.split);
  visit("layout", source.layout);
  visit("label-column", source.label_columns);
  visit("ignore-columns", source.ignore_columns);
  visit("keep-columns", source.keep_columns);
  visit("header", source.header);
  visit("separator", source.separator);
  visit("decimal", source.decimal);
  visit("date-order", source.date_order);
  visit("stream", source.stream);
  visit("limit", load.limit);
  visit("validation", validation);
  visit("validation-seed", load.seed);
  visit("scale", load.scale);
  visit("init", init);
  visit("dtype", precision);
  visit("no-shuffle", no_shuffle);
  visit("augment", train.augment);
  visit("epochs", train.epochs);
  visit("batch", train.batch);
  visit("seed", train.seed);
  visit("optimizer", train.optimizer);
  visit("lr", train.lr);
  visit("momentum", train.momentum);
  visit("eps", train.eps);
  visit("weight-decay", train.weight_decay);
  visit("clip-norm", train.clip_norm);
  visit("schedule", train.schedule);
  visit("warmup", warmup);
  visit("betas", train.betas);
  visit("class-weights", train.class_weights);
  visit("label-smoothing", train.label_smoothing);
  visit("freeze-except", spared);
  visit("freeze", frozen);
  visit("metric", choice.metric);
  visit("keep", choice.keep);
  visit("patience", choice.patience);
}

/// Files may move between runs; it is their content that must stay.
bool names_data_file(std::string_view flag) {
  return flag == "data" || flag == "labels" || flag == "test" || flag == "test-labels";
}

Names names_of(bool) { return {"no", "yes"}; }
Names names_of(Split) { return {"train", "test", "validation"}; }
Names names_of(Layout) { return spellings::layouts(); }
Names names_of(Decimal) { return {"point", "comma"}; }
Names names_of(DateOrder) { return {"dmy", "mdy"}; }
Names names_of(Streaming) { return {"auto", "yes", "no"}; }
Names names_of(Scale) { return spellings::scales(); }
Names names_of(Precision) { return {std::begin(precision_names), std::end(precision_names)}; }
Names names_of(Metric) { return {"loss", "accuracy", "balanced-accuracy", "f1", "auc", "rmse", "mae"}; }
Names names_of(Keep) { return {"last", "best"}; }
Names names_of(Optimizer) { return {"sgd", "adagrad", "adam", "adamw"}; }
Names names_of(Schedule) { return {"constant", "cosine", "one-cycle"}; }

template <class T>
concept Choice = std::is_enum_v<T> || std::is_same_v<T, bool>;

template <class T>
concept Number = std::is_arithmetic_v<T> && !Choice<T>;

[[noreturn]] void refuse(std::string_view flag, std::string_view wanted, std::string_view text) {
  throw InputError(fmt::format("--{} takes {}, not '{}'", flag, wanted, text));
}

template <Choice T>
void parse(std::string_view flag, const std::string& text, T& value) {
  const Names names = names_of(value);
  const auto found = std::ranges::find(names, text);
  if (found == names.end())
    refuse(flag, join(std::span(names).first(names.size() - 1), ", ") + " or " + names.back(), text);
  value = static_cast<T>(found - names.begin());
}

template <Number T>
void parse(std::string_view flag, const std::string& text, T& value) {
  const std::optional<T> number = parse_number<T>(text);
  const int least = std::is_integral_v<T> && std::is_signed_v<T> ? 1 : 0;  // counts, unlike the seed, start at 1
  if (!number || !std::isfinite(*number) || *number < least) {
    refuse(flag, fmt::format("a {}number from {}", std::is_integral_v<T> ? "whole " : "", least), text);
  }
  value = *number;
}

void parse(std::string_view flag, const std::string& text, fs::path& value) {
  if (text.empty()) refuse(flag, "a path", text);
  value = text;
}

void parse(std::string_view flag, const std::string& text, char& value) {
  const std::string character = text == "tab" || text == "\\t" ? "\t" : text == "space" ? " " : text;
  if (character.size() != 1) refuse(flag, "one character, tab or space", text);
  value = character[0];
}

void parse(std::string_view flag, const std::string& text, Validation validation) {
  if (parse_number<double>(text)) return parse(flag, text, validation.load.validation);
  parse(flag, text, validation.load.validation_path);
}

void parse(std::string_view, const std::string& text, Names& value) { value = split(text, ','); }

void parse(std::string_view flag, const std::string& text, Negated negated) {
  parse(flag, text, negated.value);
  negated.value = !negated.value;
}

void parse(std::string_view flag, const std::string& text, FromZero count) {
  std::uint32_t value = 0;
  parse(flag, text, value);
  count.value = value;
}

constexpr std::pair<std::string_view, bool Augmentation::*> augmentations[] = {
    {"flip", &Augmentation::flip}, {"crop", &Augmentation::crop}, {"resized-crop", &Augmentation::resized_crop}};

void parse(std::string_view flag, const std::string& text, Augmentation& value) {
  for (const std::string& name : split(text, ',')) {
    const auto* const found =
        std::ranges::find_if(augmentations, [&](const auto& known) { return known.first == name; });
    if (found == std::end(augmentations)) refuse(flag, "any of flip, crop and resized-crop, such as flip,crop", text);
    value.*found->second = true;
  }
}

void parse(std::string_view flag, const std::string& text, std::array<double, 2>& value) {
  const Names parts = split(text, ',');
  if (parts.size() != 2) refuse(flag, "two numbers, such as 0.9,0.999", text);
  parse(flag, parts[0], value[0]), parse(flag, parts[1], value[1]);
}

void parse(std::string_view flag, const std::string& text, ClassWeights& weights) {
  weights.balanced = text == "balanced";
  for (const std::string& part : weights.balanced ? Names() : split(text, ',')) {
    if (!parse_number<double>(part)) refuse(flag, "balanced, or a number for each class", text);
    parse(flag, part, weights.values.emplace_back());
  }
}

void parse(std::string_view, const std::string& text, Patterns patterns) {
  for (const std::string& pattern : split(text, ','))
    patterns.groups.push_back({.parameters = pattern, .frozen = patterns.frozen});
}

template <class T>
void parse(std::string_view flag, const std::string& text, std::optional<T>& value) {
  parse(flag, text, value.emplace());
}

// The text that `parse` takes for a value; empty for one that only leaving the flag out gives.
std::string spell(Choice auto value) { return names_of(value)[static_cast<int>(value)]; }
std::string spell(Number auto value) { return fmt::format("{}", value); }
std::string spell(const fs::path& value) { return value.string(); }
std::string spell(char value) { return value == '\t' ? "tab" : value == ' ' ? "space" : std::string(1, value); }
std::string spell(Validation validation) {
  return validation.load.validation_path.empty() ? spell(validation.load.validation)
                                                 : spell(validation.load.validation_path);
}
std::string spell(const Names& value) { return join(value, ","); }
std::string spell(Negated negated) { return negated.value ? "" : "yes"; }
std::string spell(FromZero count) { return spell(count.value); }
std::string spell(Augmentation value) {
  Names names;
  for (const auto& [name, member] : augmentations) {
    if (value.*member) names.emplace_back(name);
  }
  return spell(names);
}
std::string spell(std::span<const double> numbers) {
  Names texts;
  for (const double number : numbers) texts.push_back(spell(number));
  return spell(texts);
}
std::string spell(const ClassWeights& weights) { return weights.balanced ? "balanced" : spell(weights.values); }
std::string spell(Patterns patterns) {
  Names texts;
  for (const ParameterGroup& group : patterns.groups) {
    if (group.frozen == patterns.frozen) texts.push_back(group.parameters);
  }
  return spell(texts);
}
template <class T>
std::string spell(const std::optional<T>& value) {
  return value ? spell(*value) : "";
}

std::string describe(const std::string& flag, const Flags& flags) {
  if (!flags.contains(flag)) return "no --" + flag;
  return flag == "no-shuffle" ? "--" + flag : fmt::format("--{} {}", flag, flags.at(flag));
}

}  // namespace

std::string to_string(Metric metric) { return spell(metric); }

double eps_of(const TrainOptions& options) {
  return options.eps.value_or(options.optimizer == Optimizer::adagrad ? 1e-10 : 1e-8);
}

std::array<double, 2> betas_of(const TrainOptions& options) {
  return is_adam(options.optimizer) ? options.betas.value_or(std::array{0.9, 0.999}) : std::array{0.0, 0.0};
}

double weight_decay_of(const TrainOptions& options) {
  return options.weight_decay.value_or(options.optimizer == Optimizer::adamw ? 0.01 : 0);
}

RunOptions parse_flags(const Flags& flags) {
  RunOptions options;
  Names known;
  for_each_option(options, [&](const std::string& flag, auto& value) {
    known.push_back(flag);
    if (flags.contains(flag)) parse(flag, flags.at(flag), value);
  });
  for (const auto& [flag, text] : flags) {
    if (std::ranges::count(known, flag) == 0)
      throw InputError(fmt::format("there is no option '{}'; {}", flag, suggestion(flag, known)));
  }
  if (flags.contains("freeze-except") && !flags.contains("freeze"))
    options.train.groups.push_back({.parameters = "*", .frozen = true});
  if (!flags.contains("validation-seed")) options.load.seed = options.train.seed;
  return options;
}

void require_only(const Flags& flags, const Names& used, std::string_view command) {
  for (const auto& [flag, text] : flags) {
    if (std::ranges::count(used, flag) == 0) throw InputError(fmt::format("--{} does not apply to {}", flag, command));
  }
}

void require_data(const RunOptions& options) {
  if (options.source.path.empty()) throw InputError("--data is required: a file, a folder or synthetic:N");
}

void require_holdout(const Flags& given, const RunOptions& options) {
  if (given.contains("validation-seed") && options.load.validation == 0)
    throw InputError("--validation-seed needs --validation with a fraction");
}

Flags recorded_flags(const RunOptions& options) {
  RunOptions full = options;
  const bool is_sgd = full.train.optimizer == Optimizer::sgd;
  if (!is_sgd) full.train.eps = eps_of(full.train);
  if (is_adam(full.train.optimizer)) full.train.betas = betas_of(full.train);
  if (full.choice.follows_epochs()) full.choice.metric = full.choice.of_epochs();
  full.train.weight_decay = weight_decay_of(full.train);
  Flags flags;
  for_each_option(full, [&](const std::string& flag, const auto& value) {
    if (std::string text = spell(value); !text.empty()) flags[flag] = std::move(text);
  });
  if (!is_sgd) flags.erase("momentum");
  flags.erase("stream");  // it changes no result, and the next machine may have more memory
  if (full.load.seed == full.train.seed) flags.erase("validation-seed");
  return flags;
}

RunOptions resumed_options(const Flags& recorded, const Flags& given) {
  Flags merged = given;
  merged.insert(recorded.begin(), recorded.end());
  if (given.contains("test") && !given.contains("test-labels")) merged.erase("test-labels");
  const RunOptions before = parse_flags(recorded), after = parse_flags(merged);
  const Flags old_flags = recorded_flags(before), new_flags = recorded_flags(after);

  const bool may_grow = before.train.schedule == Schedule::constant;
  Names changes;
  for (const auto& [flag, text] : given) {
    const std::string was = describe(flag, old_flags), is = describe(flag, new_flags);
    const bool has_grown = flag == "epochs" && after.train.epochs > before.train.epochs;
    std::error_code absent;
    const bool has_moved = names_data_file(flag) || (flag == "init" && equivalent(before.init, after.init, absent)) ||
                           (flag == "validation" && before.load.validation == 0 && after.load.validation == 0);
    const bool is_more_patient =
        flag == "patience" && before.choice.patience && after.choice.patience > before.choice.patience;
    if (was == is || is_more_patient || has_moved || (has_grown && may_grow)) continue;
    changes.push_back(
        fmt::format("{}, not {}{}", was, is, has_grown ? " (only a constant schedule can be extended)" : ""));
  }
  if (!changes.empty()) {
    throw InputError(fmt::format("it was trained with {}; leave {} out", join(changes, ", and with "),
                                 changes.size() == 1 ? "that option" : "those options"));
  }
  return after;
}

}  // namespace yoke::detail
