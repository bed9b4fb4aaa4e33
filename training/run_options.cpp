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

/// A fraction of the training samples, or the path of others.
struct Validation {
  LoadOptions& load;
};

/// Calls `visit(flag, member)` for each option.
template <class Visit>
void for_each_option(RunOptions& options, const Visit& visit) {
  auto& [source, load, precision, train, init] = options;
  Negated no_shuffle{train.shuffle};
  Validation validation{load};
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

void parse(std::string_view flag, const std::string& text, Augmentation& value) {
  for (const std::string& name : split(text, ',')) {
    if (name != "flip" && name != "crop") refuse(flag, "flip, crop or flip,crop", text);
    (name == "flip" ? value.flip : value.crop) = true;
  }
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
std::string spell(Augmentation value) {
  return value.flip && value.crop ? "flip,crop" : value.flip ? "flip" : value.crop ? "crop" : "";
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

double eps_of(const TrainOptions& options) {
  return options.eps.value_or(options.optimizer == Optimizer::adagrad ? 1e-10 : 1e-8);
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
    const bool has_moved =
        names_data_file(flag) || (flag == "validation" && before.load.validation == 0 && after.load.validation == 0);
    if (was == is || has_moved || (has_grown && may_grow)) continue;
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
