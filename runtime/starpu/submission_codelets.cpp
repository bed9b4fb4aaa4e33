#include "yoke/runtime/starpu/submission_codelets.hpp"

#include "yoke/runtime/execution.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/submission.hpp"

namespace yoke::detail {
namespace {

void run_body(void** buffers, void* submission) { static_cast<Submission*>(submission)->run(buffers); }

/// A worker that stands for those of an architecture.
int worker_of(const Engine& engine, const starpu_perfmodel_arch& architecture) {
  const starpu_perfmodel_device& device = architecture.devices[0];
  if (device.type == STARPU_CUDA_WORKER) return starpu_worker_get_by_devid(STARPU_CUDA_WORKER, device.devid);
  // StarPU numbers CPU cores apart only under emulation, where there are no other workers.
  return engine.settings().slowdowns.empty() ? static_cast<int>(engine.workers().size()) - 1 : device.devid;
}

double predict_time(starpu_task* task, starpu_perfmodel_arch* architecture, unsigned /*implementation*/) {
  const auto& submission = *static_cast<Submission*>(task->cl_arg);
  return submission.predicted_time(worker_of(submission.execution().engine(), *architecture));
}

double predict_energy(starpu_task* task, starpu_perfmodel_arch* architecture, unsigned /*implementation*/) {
  const auto& submission = *static_cast<Submission*>(task->cl_arg);
  const Engine& engine = submission.execution().engine();
  return submission.task().surcharge_on(engine, worker_of(engine, *architecture)) / microseconds_per_joule;
}

}  // namespace

StarpuCodelets::EntryPoints submission_entry_points() { return {run_body, predict_time, predict_energy}; }

Submission* submission_of(const starpu_task* task) {
  return task->cl->cpu_funcs[0] == run_body ? static_cast<Submission*>(task->cl_arg) : nullptr;
}

}  // namespace yoke::detail
