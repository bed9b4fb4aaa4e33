#pragma once

#include <filesystem>

#include "yoke/schedulers/plan.hpp"
#include "yoke/training/flags.hpp"

namespace yoke {

/// Timing a model's training step on this machine, so that a later training starts at once: `yoke calibrate`.
struct CalibrationJob {
  std::filesystem::path model_file;
  Flags flags;  ///< those of a training that change its step, such as "batch" and "dtype"
  PlanOptions plan;
  bool reset = false;  ///< first forget every stored timing, those of other models included
};

struct CalibrationReport {
  Index batch;
  std::vector<Plan> candidates;  ///< fastest first
  Plan chosen;
  double seconds;
  std::filesystem::path cache;  ///< where the timings are kept; empty if nowhere
  bool emulated;
};

/// Times the step on random samples, and stores the timings.
CalibrationReport calibrate(const CalibrationJob& job);

namespace detail {
/// Throws InputError for a flag that does not change a step's calls, and so does not apply to `job`.
void require_step_flags(const Flags& flags, std::string_view job);
}  // namespace detail

}  // namespace yoke
