#pragma once

#include "yoke/runtime/runtime.hpp"
#include "yoke/runtime/simulation/machine_file.hpp"
#include "yoke/training/calibration_job.hpp"

namespace yoke::detail {

/// A steady training step in virtual time. Every figure is the mean for one step.
struct Simulation {
  struct Load {
    Worker worker;
    double tasks = 0, busy_us = 0;
  };

  Index batch;
  Plan plan;
  std::string scheduler;
  double step_us = 0;
  Index bytes_moved = 0;
  std::vector<Load> loads;  ///< for each worker
  double timed_share = 0;   ///< of the workers' busy time, what comes from the machine's timings and not from its rates

  double tasks_on(Device device) const;
};

/// Plans the job's step for a machine, and runs it there under STARPU_SCHED: `yoke simulate`. A process can do so once,
/// and only while it has no Runtime.
Simulation simulate(const CalibrationJob& job, const DescribedMachine& machine);

}  // namespace yoke::detail
