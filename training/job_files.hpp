#pragma once

#include <filesystem>
#include <string_view>

#include "yoke/training/epoch_choice.hpp"

namespace yoke::detail {

/// Checks that a checkpoint can be written to `out`, and returns whether there is a file already.
/// Given a `remedy`, such a file is an InputError that suggests it.
bool prepare_output(const std::filesystem::path& out, std::string_view remedy);

/// Writes the checkpoint from which a training can go on.
void save_run(const std::filesystem::path& out, const Model& model, TrainingState position, TensorSources optimizer,
              const RunOptions& options, const TrainingData& data, const EpochChoice& choice);

}  // namespace yoke::detail
