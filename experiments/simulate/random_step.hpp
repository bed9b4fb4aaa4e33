#pragma once

#include "yoke/data/synthetic.hpp"
#include "yoke/training/calibration_job.hpp"
#include "yoke/training/checkpoint.hpp"
#include "yoke/training/run_options.hpp"
#include "yoke/training/training_step.hpp"

namespace yoke::detail {

/// The job's training step on one batch of random samples. Describing a machine and simulating it use the same, so that
/// their calls are equal.
inline TrainingStep random_step(const Runtime& runtime, const CalibrationJob& job) {
  RunOptions options = parse_flags(job.flags);
  options.train.plan = job.plan;
  const Architecture architecture = read_model_file(job.model_file);
  return {Model(runtime, architecture, {options.precision}),
          synthetic_dataset(SyntheticOptions::for_model(spec_of(architecture), options.train.batch)), options.train};
}

}  // namespace yoke::detail
