#include "yoke/runtime/starpu/starpu_codelets.hpp"

#include "yoke/runtime/starpu/submission.hpp"

namespace yoke::detail {
namespace {

void run_body(void** buffers, void* submission) { static_cast<Submission*>(submission)->run(buffers); }

double predict(starpu_task* task, starpu_perfmodel_arch* architecture, unsigned /*implementation*/) {
  const starpu_perfmodel_device& device = architecture->devices[0];
  return static_cast<Submission*>(task->cl_arg)
      ->predicted_time(device.type == STARPU_CUDA_WORKER ? Device::cuda : Device::cpu, device.devid);
}

}  // namespace

Submission* submission_of(const starpu_task* task) {
  return task->cl->cpu_funcs[0] == run_body ? static_cast<Submission*>(task->cl_arg) : nullptr;
}

starpu_codelet* StarpuCodelets::named(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = entries_.try_emplace(name);
  auto& [codelet, model] = entry->second;
  if (is_new) {
    model.type = STARPU_PER_ARCH;
    model.arch_cost_function = predict;
    model.symbol = codelet.name = entry->first.c_str();
    codelet.cpu_funcs[0] = codelet.cuda_funcs[0] = run_body;
    codelet.cuda_flags[0] = STARPU_CUDA_ASYNC;
    codelet.nbuffers = STARPU_VARIABLE_NBUFFERS;
    codelet.model = &model;
  }
  return &codelet;
}

}  // namespace yoke::detail
