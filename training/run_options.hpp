#pragma once

#include "yoke/data/load.hpp"
#include "yoke/training/flags.hpp"
#include "yoke/training/scores.hpp"
#include "yoke/training/train_options.hpp"

namespace yoke::detail {

enum class Keep { last, best };

/// As the flag spells it.
std::string to_string(Metric metric);

/// How validation scores choose among a training's epochs, and among a search's trials.
struct ChoiceOptions {
  std::optional<Metric> metric;
  Keep keep = Keep::last;
  std::optional<int> patience;

  bool follows_epochs() const { return keep == Keep::best || patience; }
  Metric of_epochs() const { return metric.value_or(Metric::loss); }
};

/// Everything that decides a training's result, besides the model and the samples themselves.
struct RunOptions {
  DataSource source;
  LoadOptions load;
  Precision precision = Precision::automatic;
  TrainOptions train;
  std::filesystem::path init;
  ChoiceOptions choice;
};

/// The options that the optimiser runs with, where TrainOptions leave them unset.
double eps_of(const TrainOptions& options);
double weight_decay_of(const TrainOptions& options);
std::array<double, 2> betas_of(const TrainOptions& options);
inline bool is_adam(Optimizer optimizer) { return optimizer == Optimizer::adam || optimizer == Optimizer::adamw; }

/// The defaults, changed by `flags`. Throws InputError, naming the flag, for one that is unknown or malformed.
RunOptions parse_flags(const Flags& flags);

/// Throws InputError for a flag that is not among those that `command` has a use for.
void require_only(const Flags& flags, const std::vector<std::string>& used, std::string_view command);
/// Throws InputError unless the options say where the data is.
void require_data(const RunOptions& options);
/// Throws InputError if a `given` flag chooses the validation samples, and the options hold none out.
void require_holdout(const Flags& given, const RunOptions& options);

/// What a checkpoint records: every flag that has a value, defaults included, each in one spelling.
Flags recorded_flags(const RunOptions& options);

/// The options of a run that was `recorded` and goes on with the `given` flags. Throws InputError, naming them, for
/// those that would make it another run.
RunOptions resumed_options(const Flags& recorded, const Flags& given);

}  // namespace yoke::detail
