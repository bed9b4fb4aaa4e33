#pragma once

#include <array>

#include "yoke/codelets/update/optimizer_kinds.hpp"
#include "yoke/schedulers/plan.hpp"

namespace yoke {

/// Random changes to each training image, drawn anew at every step.
struct Augmentation {
  bool flip = false;  ///< mirror it left to right, half the time
  bool crop = false;  ///< pad each side with four zeros, and cut out a piece of the original size
  /// Before those, stretch a random part to the whole size, chosen as by torchvision's RandomResizedCrop.
  bool resized_crop = false;

  bool is_empty() const { return !flip && !crop && !resized_crop; }
};

/// Parameters that are trained in their own way.
struct ParameterGroup {
  std::string parameters;  ///< a shell pattern over their names, such as "0.*" or "*.bias"
  std::optional<double> lr;
  std::optional<double> weight_decay;
  bool frozen = false;  ///< they stay as they are, and cost no gradient and no optimiser state
};

/// How much the samples of each class count in the training's loss.
struct ClassWeights {
  std::vector<double> values;  ///< one for each class, or none
  bool balanced = false;       ///< in place of those: every class counts as much, whatever its size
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
  std::optional<std::array<double, 2>> betas;  ///< adam and adamw only; by default 0.9 and 0.999
  std::vector<ParameterGroup> groups;          ///< a parameter belongs to the first that matches it
  Index warmup = 0;  ///< the steps over which the rate rises evenly, before the schedule starts
  ClassWeights class_weights;
  double label_smoothing = 0;  ///< cross_entropy only
};

}  // namespace yoke
