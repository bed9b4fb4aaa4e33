#pragma once

#include "yoke/schedulers/cost/calibration.hpp"

namespace yoke::detail {

/// Predicts the microseconds of a steady step by playing dmda on a few: each task goes, in order, to the worker that
/// would finish it first, after StarPU's own cost and the transfers of its inputs. Infinite if the step cannot run.
double predict_step(const Cut& cut, Grain grain, bool in_team, const Engine& engine, Calibration& calibration);

}  // namespace yoke::detail
