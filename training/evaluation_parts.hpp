#pragma once

#include "yoke/training/scores.hpp"

/// Running a model over more samples than its outputs for all of them would leave room for.
namespace yoke::detail {

/// How many samples of `data` to run at a time: a multiple of `batch` whose outputs take some tens of megabytes.
Index samples_per_part(const Model& model, const Dataset& data, Index batch);

/// As `score(evaluate(...))`, a part at a time.
Scores score_in_parts(const Model& model, const Dataset& data, const Preprocessing& preprocessing,
                      const EvaluateOptions& options = {});

}  // namespace yoke::detail
