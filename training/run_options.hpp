#pragma once

#include "yoke/data/load.hpp"
#include "yoke/training/flags.hpp"
#include "yoke/training/train_options.hpp"

namespace yoke::detail {

/// Everything that decides a training's result, besides the model and the samples themselves.
struct RunOptions {
  DataSource source;
  LoadOptions load;
  Precision precision = Precision::automatic;
  TrainOptions train;
  std::filesystem::path init;
};

/// The options that the optimiser runs with, where TrainOptions leave them unset.
double eps_of(const TrainOptions& options);
double weight_decay_of(const TrainOptions& options);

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
