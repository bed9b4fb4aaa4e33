#pragma once

#include "yoke/experiments/explain/measurement.hpp"

namespace yoke::detail {

struct ExplainOptions {
  Index batch = 32;
  Precision precision = Precision::automatic;
  Index run_steps = 10'000;    ///< the length of the training that the start-up is weighed against
  Index largest_batch = 8192;  ///< where the search for the winning batch ends
  PlanOptions plan;
  std::function<void(const std::string&)> progress;  ///< told what is measured next
  /// Takes the place of the short trainings, if it is set.
  std::function<Measurement(const Arrangement&, Index batch)> measure;
};

/// Measurements of one model on the machine's devices.
struct Explanation {
  enum class Machine { gpu, emulated, cores };
  struct Race {
    StepTime baseline, challenger;

    /// By more than noise.
    bool challenger_wins() const { return challenger.median * 1.05 < baseline.median; }
  };

  Machine machine = Machine::cores;
  Index batch = 0, run_steps = 0;
  /// The baseline (the CPU, or one core); the challenger (the GPU, or all cores) unless there is only one worker; both
  /// together; and the caller's own settings if they force anything. The last is what a training would use.
  std::vector<Measurement> measurements;
  std::map<Index, Race> races;  ///< by batch; empty without a challenger

  /// The smallest batch that was tried from which the challenger always won.
  std::optional<Index> winning_batch() const;
};

/// Starts and stops StarPU several times, changing environment variables meanwhile. So no Runtime or Tensor may exist,
/// and no other thread may read the environment.
Explanation explain(const Architecture& architecture, const ExplainOptions& options = {});

}  // namespace yoke::detail
