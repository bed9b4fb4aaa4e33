#pragma once

#include <optional>
#include <string>
#include <vector>

namespace yoke {

/// How StarPU starts. An option that is left out comes from the environment variable named beside it.
struct RuntimeOptions {
  std::optional<int> cpu_workers;              ///< STARPU_NCPU
  std::optional<int> gpus;                     ///< STARPU_NCUDA; with 0, CUDA is never started
  std::optional<std::string> scheduler;        ///< STARPU_SCHED
  std::optional<std::vector<double>> emulate;  ///< YOKE_EMULATE; empty for the real devices
  std::optional<std::string> cache;            ///< YOKE_CACHE; empty to keep nothing on disk
  std::optional<std::string> trace;            ///< YOKE_TRACE; empty for none
  std::optional<bool> print_stats;             ///< YOKE_STATS
  std::optional<bool> recalibrate;             ///< STARPU_CALIBRATE=2
};

}  // namespace yoke
