#pragma once

#include <map>
#include <mutex>
#include <string>

#include <starpu.h>

namespace yoke::detail {

class Submission;

/// Null for a task that is not Yoke's.
Submission* submission_of(const starpu_task* task);

/// StarPU's codelet and performance model for each name. All have the same entry points, which find a task's calls in
/// its Submission.
class StarpuCodelets {
 public:
  starpu_codelet* named(const std::string& name);

 private:
  struct Entry {
    starpu_codelet codelet;
    starpu_perfmodel model;
  };

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

}  // namespace yoke::detail
