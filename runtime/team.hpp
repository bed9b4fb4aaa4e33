#pragma once

struct starpu_parallel_worker_config;  // NOLINT(readability-identifier-naming)

namespace yoke::detail {

/// While this exists, the CPU workers are one StarPU parallel worker: the first runs each task with an OpenMP thread
/// for every core, and the others sleep. Nothing may be in flight when it is made or destroyed.
class Team {
 public:
  /// False if StarPU was built without parallel workers.
  static bool is_possible();

  Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  /// The scheduling context that holds the team and the GPUs.
  unsigned context() const { return context_; }

 private:
  starpu_parallel_worker_config* workers_ = nullptr;
  unsigned context_ = 0;
};

}  // namespace yoke::detail
