#pragma once

#include "yoke/experiments/explain/lower_bound.hpp"
#include "yoke/experiments/explain/task_graph.hpp"
#include "yoke/experiments/explain/time_split.hpp"
#include "yoke/layers/architecture.hpp"
#include "yoke/training/train_options.hpp"

namespace yoke::detail {

/// Microseconds per step, over several rounds.
struct StepTime {
  double median = 0, low = 0, high = 0;
};

/// Some of the machine's devices, and a way to use them.
struct Arrangement {
  std::string name;
  std::map<std::string, std::string> variables;  ///< to change in the environment; an empty value unsets one
  PlanOptions plan;
  std::string phrase = name;  ///< the name within a sentence: "the GPU"

  /// The variables as a shell takes them, such as "STARPU_NCUDA=0". Empty if there are none.
  std::string setting() const;
};

/// A short training under one arrangement. Times are microseconds.
struct Measurement {
  Arrangement arrangement;
  Plan plan;
  double startup = 0;  ///< starting StarPU, making the model, planning, and the first steps
  double total = 0;    ///< by the clock, from before the start-up to after the last step
  Index steps = 0;     ///< after the start-up
  StepTime step;
  double mean_step = 0;  ///< by the clock
  TimeSplit split;       ///< of a mean step, from its tasks
  LowerBound bound;
  double tasks_per_step = 0, bytes_per_step = 0, mean_task = 0, median_task = 0;
  Placement placement;
  Timeline sample;  ///< a few more steps, to draw
  TaskGraph graph;

  /// The predicted time of a whole training.
  double run_time(Index run_steps) const { return startup + static_cast<double>(run_steps) * step.median; }
};

/// Starts StarPU under the arrangement's variables, trains on random samples, and stops it. `earlier_start` is how long
/// a first start took, if that did work that no later one repeats, such as loading a GPU's driver.
Measurement measure(const Arrangement& arrangement, const Architecture& architecture, Precision precision, Index batch,
                    double earlier_start = 0);

}  // namespace yoke::detail
