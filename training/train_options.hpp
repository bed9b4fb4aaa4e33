#pragma once

#include "yoke/codelets/update/optimizer_kinds.hpp"
#include "yoke/schedulers/plan.hpp"

namespace yoke {

/// Random changes to each training image, drawn anew at every step.
struct Augmentation {
  bool flip = false;  ///< mirror it left to right, half the time
  bool crop = false;  ///< pad each side with four zeros, and cut out a piece of the original size
};

/// Setting an option that the optimiser does not have is an error.
struct TrainOptions {
  int epochs = 10;  ///< the span of the schedule
  Index batch = 32;
  Optimizer optimizer = Optimizer::adam;
  double lr = 0.001;
  double momentum = 0;                 ///< sgd only
  std::optional<double> eps;           ///< by default 1e-10 for adagrad and 1e-8 for adam and adamw
  std::optional<double> weight_decay;  ///< by default 0.01 for adamw and otherwise 0
  std::optional<double> clip_norm;     ///< the largest norm of the whole gradient
  Schedule schedule = Schedule::constant;
  bool shuffle = true;
  Augmentation augment;
  std::uint64_t seed = 0;  ///< for shuffling, augmentation and dropout
  PlanOptions plan;
};

}  // namespace yoke
