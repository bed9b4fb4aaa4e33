#pragma once

#include "yoke/runtime/simulation/machine_file.hpp"
#include "yoke/training/calibration_job.hpp"

namespace yoke::detail {

/// This machine, with new timings of the job's calls: `yoke calibrate --machine-out`. The process must have no Runtime.
/// It keeps the other timings of `earlier`. Throws InputError if that is another machine, for emulated devices, and for
/// GPUs of different models.
DescribedMachine describe_this_machine(const CalibrationJob& job, const std::optional<DescribedMachine>& earlier);

}  // namespace yoke::detail
