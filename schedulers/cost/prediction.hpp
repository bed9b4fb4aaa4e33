#pragma once

#include "yoke/schedulers/cost/calibration.hpp"

namespace yoke::detail {

/// The microseconds of a steady step, from a simulation of dmda with calibrated costs. Infinite if it cannot run.
double predict_step(const Cut& cut, const Engine& engine, Calibration& calibration);

/// How many steps of this length share a task, if a step is one task.
int steps_per_task(double step_us);

}  // namespace yoke::detail
