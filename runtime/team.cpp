#include "yoke/runtime/team.hpp"

#include <starpu.h>

namespace yoke::detail {

#ifdef STARPU_PARALLEL_WORKER

bool Team::is_possible() { return true; }

Team::Team() : workers_(starpu_parallel_worker_init(HWLOC_OBJ_MACHINE, 0)) {
  if (workers_) context_ = starpu_sched_ctx_get_context();
  starpu_sched_ctx_set_context(nullptr);  // tasks name their context, since any thread may submit them
}

Team::~Team() {
  starpu_task_wait_for_all();  // only the last instructions of finished tasks can be left
  starpu_parallel_worker_shutdown(workers_);
}

#else

bool Team::is_possible() { return false; }
Team::Team() = default;
Team::~Team() = default;

#endif

}  // namespace yoke::detail
