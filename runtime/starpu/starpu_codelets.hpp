#pragma once

#include <map>
#include <mutex>
#include <string>

#include <starpu.h>

namespace yoke::detail {

/// dmda adds a task's energy to the time at which it would end on a worker, but not to that worker's queue. That makes
/// it the way to state a surcharge. This is the default of STARPU_SCHED_GAMMA.
inline constexpr double microseconds_per_joule = 1000;

/// StarPU's codelet and performance model for each name, since heteroprio learns a priority for each. All have the same
/// entry points.
class StarpuCodelets {
 public:
  struct EntryPoints {
    starpu_cpu_func_t body;
    decltype(starpu_perfmodel::arch_cost_function) time, energy;
  };

  explicit StarpuCodelets(EntryPoints entry_points) : entry_points_(entry_points) {}

  starpu_codelet* named(const std::string& name);

 private:
  struct Entry {
    starpu_codelet codelet;
    starpu_perfmodel model, energy;
  };

  EntryPoints entry_points_;
  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace yoke::detail
