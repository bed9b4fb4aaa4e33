#pragma once

#include "yoke/runtime/support/explained.hpp"
#include "yoke/training/scores.hpp"

/// Running a trained model over a few samples, or over so many that their outputs would not fit in memory.
namespace yoke::detail {

/// The CPU workers, if there are any: for a few samples, a GPU's start-up outweighs its speed.
inline Runtime runtime_for_few_samples() {
  const Runtime all;
  return all.has(Device::cpu) ? Runtime(Devices::cpu) : all;
}

/// How many samples of `data` to run at a time: a multiple of `batch` whose outputs take some tens of megabytes.
Index samples_per_part(const Model& model, const Dataset& data, Index batch);

/// Runs a part that starts at sample `first`, whose errors would otherwise seem to be about earlier samples.
template <class Action>
auto counting_from(Index first, const Action& action) {
  return first == 0 ? action() : explained("counting from sample " + std::to_string(first), action);
}

/// As `evaluate`, and then returns the memory that it used to the system.
Evaluation evaluate_part(const Model& model, const Dataset& part, const EvaluateOptions& options = {});

/// As `score(evaluate(...))`, a part at a time.
Scores score_in_parts(const Model& model, const Dataset& data, const Preprocessing& preprocessing,
                      const EvaluateOptions& options = {});

}  // namespace yoke::detail
