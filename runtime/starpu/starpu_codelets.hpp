#pragma once

#include <map>
#include <mutex>
#include <string>

#include <starpu.h>

namespace yoke::detail {

class Submission;

/// Null for a task that is not Yoke's.
Submission* submission_of(const starpu_task* task);

/// dmda adds a task's energy to the time at which it would end on a worker, but not to that worker's queue. That makes
/// it the way to state a surcharge. This is the default of STARPU_SCHED_GAMMA.
inline constexpr double microseconds_per_joule = 1000;

/// StarPU's codelet and performance model for each name. All have the same entry points, which find a task's calls in
/// its Submission.
class StarpuCodelets {
 public:
  starpu_codelet* named(const std::string& name);

 private:
  struct Entry {
    starpu_codelet codelet;
    starpu_perfmodel model, energy;
  };

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace yoke::detail
